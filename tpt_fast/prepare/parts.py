"""Each part of a model's cache."""

import copy
import json
from pathlib import Path

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from tpt_fast.models import photos
from tpt_fast.models.manifest import GRAPH_FILE, REFUSAL_FILE, TEXT_FILE, VIT_FILE
from tpt_fast.models.original import compact, refusal, save_original, text_tower, text_weights
from tpt_fast.models.store import ORIGINAL, TEXT, VIT, ModelFiles
from tpt_fast.prepare.reference import Reference
from tpt_fast.prepare.tokenizer import write_tokenizer
from tpt_fast.runtime.device import DTYPES, Device
from tpt_fast.runtime.linear import QuickLinear
from tpt_fast.text.packed import packed
from tpt_fast.text.tower import TextTower
from tpt_fast_export.int8 import int8_vit
from tpt_fast_export.ops import FusedAttentionOps, FusedOps, PlainOps
from tpt_fast_export.verify import TOLERANCES, VerificationError, verify
from tpt_fast_export.vit import ViT, WholeTower, ready_weights, with_half_size

_OPERATORS = {"plain": PlainOps(), "attention": FusedAttentionOps(), "fused": FusedOps()}
_CAPTIONS_FILE = "captions.safetensors"
_LARGEST_EXACT_TABLE = 2**25  # numbers; past it fp16 saves hundreds of megabytes, and passes the check
_LEAST_TEXT_COSINE = 0.9999
_ATTENTION_OPSET = 23
_CPU = torch.device("cpu")


def write_part(reference: Reference, part: str, folder: Path) -> None:
    if part == TEXT:
        _write_text(reference, folder)
    elif part == ORIGINAL:
        save_original(reference.model, reference.source, folder)
    elif not reference.vit and part.startswith((VIT, "int8")):
        (folder / REFUSAL_FILE).write_text(f"{reference.source} has no {part.partition('-')[0]} form")
    else:
        try:
            _write_vit(reference, folder) if part == VIT else _write_graph(reference, part, folder)
        except VerificationError as error:  # kept, so that it is not exported again at every start
            for path in folder.iterdir():
                path.unlink()
            (folder / REFUSAL_FILE).write_text(f"{reference.source} as {part}: {error}")


def _write_text(reference: Reference, folder: Path) -> None:
    manifest, exact = reference.manifest, text_weights(text_tower(reference.model))
    weights = {
        name: each.half() if each.numel() > _LARGEST_EXACT_TABLE else compact(each) for name, each in exact.items()
    }
    save_file(weights, folder / TEXT_FILE)
    write_tokenizer(reference.tokenizer_file, folder)
    manifest.write(folder)
    prompts, expected = reference.captions(folder)
    save_file({"scaled": manifest.logit_scale * expected}, folder / _CAPTIONS_FILE)
    tower = TextTower(weights, manifest, Device(_CPU, "fp32"))
    found = packed(tower, [(prompt,) for prompt in prompts]).features(tower.word_vectors(())[None])[0]
    if not (cosine := float((found * expected).sum(1).min())) >= _LEAST_TEXT_COSINE:
        raise refusal(reference.source, f"its text features differ from open_clip's here: cosine {cosine:.5f}")


def _write_vit(reference: Reference, folder: Path) -> None:
    assert reference.vit is not None
    shape, weights = reference.vit
    save_file({name: compact(each) for name, each in weights.items()}, folder / VIT_FILE, {"shape": json.dumps(shape)})
    with QuickLinear():
        tower = ViT(*ready_weights(shape, weights, _CPU, torch.float32), PlainOps())
        _verify(reference, tower(reference.pixels(photos.FOR_CHECKING)), "fp32")


def _write_graph(reference: Reference, part: str, folder: Path) -> None:
    # Imported here, because the PyTorch back end has to work where ONNX Runtime does not.
    import onnxruntime

    from tpt_fast_export.graph import write_graph

    precision, operators = part.split("-")
    manifest, dtype, path = reference.manifest, DTYPES[precision], folder / GRAPH_FILE
    tower, patch = _tower(reference, precision, operators), None
    if precision == "int8" and manifest.takes_half_size and reference.vit:
        patch = reference.vit[0].patch
    write_graph(tower, manifest.image_size, dtype, path, _ATTENTION_OPSET if precision == "int8" else 20, patch)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    batches = reference.pixels(photos.FOR_CHECKING).to(dtype).tensor_split([1])  # other sizes than the export's
    found = [torch.from_numpy(session.run(None, {"pixels": batch.numpy()})[0]) for batch in batches]
    _verify(reference, torch.cat(found), precision)


def _tower(reference: Reference, precision: str, operators: str) -> nn.Module:
    if reference.vit is None:
        return WholeTower(copy.deepcopy(reference.model.visual)).to(DTYPES[precision])
    shape, weights = ready_weights(*reference.vit, _CPU, DTYPES[precision])
    if precision != "int8":
        return ViT(shape, weights, _OPERATORS[operators])
    weights = with_half_size(shape, weights) if reference.manifest.takes_half_size else weights
    with QuickLinear():
        return int8_vit(shape, weights, reference.pixels(photos.FOR_CALIBRATION))


def _verify(reference: Reference, found: Tensor, precision: str) -> None:
    captions = load_file(ModelFiles(reference.source).part(TEXT) / _CAPTIONS_FILE)["scaled"]
    verify(found, reference.photo_features, captions, TOLERANCES[precision])
