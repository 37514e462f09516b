import collections

import onnx
import pytest
import torch

from tests.support import seeded_randn
from tpt_fast.pipeline.runtime import load_engine
from tpt_fast.vision.crops import Framing, clean_view
from tpt_fast.vision.decode import decode
from tpt_fast.vision.views import Request
from tpt_fast_export.verify import TOLERANCES, VerificationError, verify


def operator_counts(path):
    return collections.Counter(node.op_type for node in onnx.load(path, load_external_data=False).graph.node)


def test_the_cpu_graph_fuses_attention(engine):
    counts = operator_counts(engine.files.image_graph("fp32-attention"))
    assert counts["MultiHeadAttention"] == 11
    assert counts["Softmax"] == 1  # the last block's, for the class token alone


def test_the_fp16_graph_fuses_attention_and_norms(engine):
    counts = operator_counts(engine.files.image_graph("fp16-fused"))
    assert (counts["MultiHeadAttention"], counts["SkipLayerNormalization"], counts["LayerNormalization"]) == (11, 22, 4)
    assert counts["Conv"] == 0
    assert counts["Cast"] <= 3  # around the last softmax, and the output


def test_the_graph_for_tensorrt_has_only_standard_operators(tiny_engine):
    import onnx

    graph = onnx.load(tiny_engine.files.image_graph("fp16-plain"), load_external_data=False).graph
    assert {node.domain for node in graph.node} == {""}


def test_int8_is_close_and_independent_of_the_batch(engine, photos):
    assert operator_counts(engine.files.image_graph("int8-attention"))["MatMulIntegerToFloat"] == 68
    pictures = [decode(photos[name]) for name in ("cat", "rocket")]
    pictures.append(torch.randint(2, (224, 224, 3), generator=torch.Generator().manual_seed(0)).byte() * 255)
    requests = [Request(picture, [clean_view(*picture.shape[:2], Framing(224, "crop", 0))]) for picture in pictures]
    quick = load_engine("ViT-B-32", "cpu", precision="int8").vision
    assert torch.cosine_similarity(quick(requests), engine.vision(requests))[:2].min() > 0.99
    together, alone = map(torch.nn.functional.normalize, (quick(requests)[:1], quick(requests[:1])))
    torch.testing.assert_close(together, alone, rtol=0, atol=1e-6)


@pytest.mark.parametrize(("precision", "noise", "cause"), [("fp32", 0.01, "cosine"), ("int8", 0.2, "logits move")])
def test_verification_catches_other_features(precision, noise, cause):
    features, text = seeded_randn(6, 512), 100 * torch.nn.functional.normalize(seeded_randn(12, 512, seed=1))
    verify(2 * features, features, text, TOLERANCES[precision])
    with pytest.raises(VerificationError, match=cause):
        verify(features + noise * seeded_randn(6, 512, seed=2), features, text, TOLERANCES[precision])
