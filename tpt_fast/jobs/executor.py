"""Long jobs over many files: who runs them, and when an earlier result still holds."""

import os
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch

from tpt_fast.jobs.stamps import strict_stamp
from tpt_fast.labels.names import Labels
from tpt_fast.models.source import parse_models
from tpt_fast.pipeline.runtime import Unnamed
from tpt_fast.storage.cache import code_key, key_of

type Worker = Callable[[Sequence[Any]], Iterator[Any]]
"""Gives one result for each item. A call starts with an empty memory."""

type Executor = Callable[[Callable[[], Worker], Sequence[Any], bool], Iterator[Any]]
"""Takes a maker of workers, the items, and whether they must all go to one call. Results keep the items' order."""


def in_this_process(make_worker: Callable[[], Worker], items: Sequence[Any], whole: bool) -> Iterator[Any]:
    if items:
        yield from make_worker()(items)


def for_gathering(arguments: dict[str, Any]) -> dict[str, Any]:
    """`Classifier`'s arguments for the process that gathers the workers' features, which may lack their GPU."""
    needs_gpu = arguments.get("device", "").startswith("cuda") or arguments.get("backend") == "tensorrt"
    on_cpu = {"device": "cpu", "backend": "auto", "precision": "auto"}
    return arguments | on_cpu if needs_gpu and not torch.cuda.is_available() else arguments


def job_key(arguments: dict[str, Any]) -> str:
    """Stands for a `Classifier` with these arguments, on this kind of machine, running this code."""
    model, labels = arguments.get("model"), Labels.of(arguments["labels"])
    models = model.models if isinstance(model, Unnamed) else parse_models(model) if model else ()
    files = [arguments.get("coop"), *(example for examples in labels.examples for example in examples)]
    return key_of(
        code_key("tpt_fast", "tpt_fast_kernels", "tpt_fast_export"),
        [isinstance(model, Unnamed), *(source.key for source in models)],
        [labels, labels.phrasings, list(map(len, labels.examples))],
        [strict_stamp(path) for path in files if isinstance(path, str | os.PathLike)],
        [(name, repr(value)) for name, value in sorted(arguments.items()) if name not in ("model", "labels")],
        torch.cuda.is_available(),
    )
