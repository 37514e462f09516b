import collections

import onnx
import pytest
import torch

from tests.support import seeded_randn
from tpt_fast.models.original import load_original
from tpt_fast_export.verify import VerificationError, synthetic_pixels, verify_graph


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


def test_int8_is_close_and_independent_of_the_batch(engine):
    assert operator_counts(engine.files.image_graph("int8-attention"))["MatMulIntegerToFloat"] == 66
    pixels = synthetic_pixels(3, 224, seed=5)
    pixels[2] *= 3
    draft = engine.load_drafts().encode
    assert torch.cosine_similarity(draft(pixels), engine.vision.encode(pixels)).min() > 0.99
    together, alone = map(torch.nn.functional.normalize, (draft(pixels)[:1], draft(pixels[:1])))
    torch.testing.assert_close(together, alone, rtol=0, atol=1e-6)


def test_verification_catches_other_weights(tiny_engine):
    visual = load_original(tiny_engine.files.source).visual
    graph = tiny_engine.files.image_graph("fp32-attention")
    assert verify_graph(graph, visual, 64, torch.float32, 0.99999) > 0.99999
    visual.proj.data += 0.01 * seeded_randn(*visual.proj.shape)
    with pytest.raises(VerificationError, match="differs"):
        verify_graph(graph, visual, 64, torch.float32, 0.99999)
