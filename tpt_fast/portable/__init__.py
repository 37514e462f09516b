"""A classifier as one ONNX file that needs only ONNX Runtime. docs/portable.md describes it."""

import json
import os
from pathlib import Path

from tpt_fast.errors import BundleError
from tpt_fast.pipeline.engine import Route, engine_for
from tpt_fast.pipeline.lessons import Lessons
from tpt_fast.pipeline.predictor import Predictor
from tpt_fast.portable.contents import Contents, contents_of
from tpt_fast.runtime.device import Precision
from tpt_fast.storage.atomic import replace_file

__all__ = ["Contents", "check_new", "is_portable", "write_portable"]


def is_portable(path: str | os.PathLike[str]) -> bool:
    return Path(path).suffix.lower() == ".onnx"


def check_new(path: Path) -> None:
    if not is_portable(path):
        raise BundleError(f"a portable file is named NAME.onnx, not {path.name}")
    if path.exists():
        raise BundleError(f"{path} already exists; name a new file, or delete it first")


def write_portable(path: Path, predictor: Predictor, precision: Precision, lessons: Lessons = ()) -> Contents:
    """`precision` is what the user asked for. The predictor has already learnt the `lessons`."""
    from tpt_fast.portable.check import check_against_library  # these import onnx, which running never needs
    from tpt_fast.portable.joining import whole_model

    check_new(path)
    contents = contents_of(predictor, precision, lessons)
    engine = engine_for(predictor.engine.files.source, Route("cpu", "onnxruntime", contents.precision))
    metadata = {key: each if isinstance(each, str) else json.dumps(each) for key, each in contents._asdict().items()}
    model = whole_model(predictor, engine, metadata)
    check_against_library(model, predictor, engine)
    check_new(path)  # again, as seconds have passed
    replace_file(path, model)
    return contents
