"""What a bundle holds of one model: only what its method needs, in the precision that it runs in."""

import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path

from torch import Tensor

from tpt_fast.labels.label_set import LabelSet
from tpt_fast.methods import Method
from tpt_fast.models.manifest import LABEL_FEATURES_FILE, TEXT_FILE, VIT_FILE, Terms
from tpt_fast.models.store import ORIGINAL, TEXT, VIT, ModelFiles, graph_part
from tpt_fast.pipeline.engine import Engine, cpu_precision
from tpt_fast.pipeline.fixed_labels import takes_steps
from tpt_fast.storage.cache import SEAL
from tpt_fast.storage.tensors import StoredTensors, write_tensors
from tpt_fast.text.prompts import SLOT, split_template
from tpt_fast.text.reader import Reader
from tpt_fast.text.tower import POSITIONS
from tpt_fast.text.words import WORDS, WordTable


def write_model(
    folder: Path, engine: Engine, label_sets: Sequence[LabelSet], method: Method, terms: Terms, gpu: bool
) -> None:
    """`label_sets` are this model's, in each way that it will read them. It has none if it cannot read the labels."""
    precision, is_fixed = _on_a_cpu(engine, method), terms.fixed_labels is not None
    is_narrow = precision == "int8"
    names = _image_parts(engine.files, precision, gpu, is_fixed)
    for place, name in enumerate(names):
        _write_part(engine.files.part(name, *names[place + 1 :]), folder / name, is_narrow)
    (folder / TEXT).mkdir()
    engine.files.manifest.write(folder / TEXT)
    is_tuned = takes_steps(method) and any(not labels.is_half_a_pair for labels in label_sets)
    if is_tuned or not is_fixed:
        _write_text(folder / TEXT, engine.reader, label_sets, is_fixed, is_narrow)
    else:
        write_tensors(folder / TEXT / TEXT_FILE, {POSITIONS: engine.reader.stored[POSITIONS]})  # they tell its width
    write_tensors(folder / LABEL_FEATURES_FILE, _features(label_sets))
    terms.write(folder)


def _features(label_sets: Sequence[LabelSet]) -> dict[str, Tensor]:
    for labels in label_sets:
        with labels.device.scope():
            _ = labels.ensemble(labels.templates), labels.background  # lessons need both, whatever the method does
    return {key: value.cpu() for labels in label_sets for key, value in labels.features.found.items()}


def _on_a_cpu(engine: Engine, method: Method) -> str:
    device = engine.device
    if device.is_gpu and device.precision == "fp16":
        return cpu_precision(engine.files.source, method.prefers_int8)
    return "int8" if device.precision == "int8" else "fp32"


def _image_parts(files: ModelFiles, precision: str, gpu: bool, is_fixed: bool) -> list[str]:
    names = [graph_part(precision)]
    if gpu:
        has_vit = files.manifest.image_is_vit and files.can_have(VIT)  # format 1 has none
        names += [graph_part("fp16", on_gpu=True), VIT if has_vit else ORIGINAL]
    is_open_to_adapt = gpu and files.manifest.family == "clip"
    if is_open_to_adapt or (files.source.adapted_from and not is_fixed):  # adapted weights exist nowhere else
        names.append(ORIGINAL)
    return list(dict.fromkeys(names))


def _write_part(source: Path, folder: Path, is_narrow: bool) -> None:
    folder.mkdir(parents=True)
    for path in source.iterdir():  # copytree would report a full disk as a raw list
        if path.name == VIT_FILE and is_narrow:
            stored = StoredTensors(path.resolve)
            write_tensors(folder / VIT_FILE, _with_fp16_matrices(stored), stored.metadata)
        elif path.name != SEAL:
            shutil.copyfile(path, folder / path.name)


def _write_text(folder: Path, reader: Reader, label_sets: Sequence[LabelSet], is_fixed: bool, is_narrow: bool) -> None:
    stored = reader.stored
    reader.tokenizer.write(folder)
    table, own = WordTable(stored), _own_words(reader, label_sets)
    others = set() if is_fixed else set(range(len(table))) - reader.tokenizer.unreachable()
    weights = {name: stored[name] for name in stored if not name.startswith(WORDS)}
    if is_narrow:
        write_tensors(folder / TEXT_FILE, _with_fp16_matrices(weights) | table.cut(own, others))
    else:
        write_tensors(folder / TEXT_FILE, weights | table.cut(own | others, set()))


def _own_words(reader: Reader, label_sets: Sequence[LabelSet]) -> set[int]:
    """Those that a step reads, and those in every prompt, such as SigLIP's padding: rounding these costs the most."""
    manifest = reader.files.manifest
    words = {0, manifest.padding_token, manifest.end_token, *manifest.start_tokens}  # 0 fills short rows
    for labels in label_sets[:1]:
        words.update(reader.tokenizer.encode(split_template(labels.wording.template)[0]))
        for index in range(len(labels)):
            words.update(*labels.wording.prompts(labels.labels, index))
    return words - {SLOT}


def _with_fp16_matrices(weights: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Beside an int8 graph they are multiplied in 16 bits wherever the hardware can."""
    return {name: each.half() if name.endswith("weight") and each.ndim == 2 else each for name, each in weights.items()}
