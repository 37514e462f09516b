"""What a portable file holds of a classifier, and what it leaves out."""

import logging
from collections.abc import Iterator
from typing import NamedTuple

from tpt_fast.methods import Ensemble, Fast, ZeroShot, has_memory, method_name
from tpt_fast.pipeline.engine import cpu_precision
from tpt_fast.pipeline.lessons import Lessons, shown_by
from tpt_fast.pipeline.predictor import Predictor
from tpt_fast.runtime.device import Precision


class Contents(NamedTuple):
    """Also the file's metadata, where all but plain text is JSON."""

    labels: tuple[str, ...]
    model: str
    precision: str
    fit: str
    examples: int
    corrections: int
    left_out: tuple[str, ...]


def contents_of(predictor: Predictor, precision: Precision, lessons: Lessons) -> Contents:
    taught = shown_by(lessons, predictor.label_set)
    corrections = 0 if taught is None else len(taught.owners)
    left_out = [*_of_the_method(predictor), *_of_the_verdict(predictor)]
    if waiting := len(lessons) - corrections:
        left_out.append(f"corrections for other labels or another model ({waiting})")
    return Contents(
        labels=tuple(predictor.labels),
        model=predictor.models[0],
        precision=_tower_precision(predictor, precision),
        fit=predictor.framing.fit,
        examples=sum(map(len, predictor.labels.examples)),
        corrections=corrections,
        left_out=tuple(left_out),
    )


def _tower_precision(predictor: Predictor, asked: Precision) -> str:
    """int8, unless the user turned it off or the model has none."""
    method, source = predictor.method, predictor.engine.files.source
    if asked == "fp32" or (asked == "auto" and method.is_ours and not method.prefers_int8):
        return "fp32"
    if (precision := cpu_precision(source, prefers_int8=True)) != "int8":
        logging.getLogger("tpt_fast").warning("%s has no int8 form here, so the file holds it in fp32", source)
    return precision


def _of_the_method(predictor: Predictor) -> Iterator[str]:
    method, labels = predictor.method, predictor.label_set
    if isinstance(method, Fast):
        if method.margin and (labels.second is not None or not labels.is_half_a_pair):
            yield f"the second opinion on close calls ({predictor.models[1] if labels.second else 'a second view'})"
            if method.damping:
                yield "the prompt step"
        if method.glance and predictor.eyes[0].can_glance:
            yield "the glance, which only saves time"
    if type(method) not in (Fast, ZeroShot, Ensemble):
        memory = ", such as its memory of earlier pictures" * has_memory(method)
        yield f"all that {method_name(method)} adds to one look at one picture{memory}"


def _of_the_verdict(predictor: Predictor) -> Iterator[str]:
    settings, labels = predictor.settings, predictor.label_set
    if settings.tags:
        yield "the four tiles that tags look at"
    if settings.threshold > 0:
        yield f"the threshold (compare the best of `scores` with {settings.threshold:g})"
    if settings.min_cosine > -1:
        yield "the least cosine"
    was_taught_none = labels.examples is not None and bool((labels.examples.owners == len(labels)).any())
    if not labels.labels.absent and (settings.reject or was_taught_none):
        yield 'the answer "none of these" (it applies where all of `presence` is under 0.5)'
