"""open_clip's tokenizer, without the seconds that importing all of open_clip takes."""

import functools
import importlib.util
import os
from collections.abc import Callable
from pathlib import Path
from typing import Any


@functools.cache
def _tokenizer(cleaning: str) -> Any:
    package = importlib.util.find_spec("open_clip")
    assert package is not None and package.origin is not None
    spec = importlib.util.spec_from_file_location("_clip_tokenizer", Path(package.origin).with_name("tokenizer.py"))
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    setting = "TOKENIZERS_PARALLELISM"  # the module sets it, and it is the host's
    before = os.environ.get(setting)
    spec.loader.exec_module(module)
    if before is None:
        os.environ.pop(setting, None)
    else:
        os.environ[setting] = before
    return module.SimpleTokenizer(clean=cleaning)


class Tokenizer:
    _MAX_REMEMBERED_WORDS = 100_000

    def __init__(self, cleaning: str) -> None:
        self._inner = _tokenizer(cleaning)
        self.start: int = self._inner.sot_token_id
        self.end: int = self._inner.eot_token_id
        # Most templates end alike, so each label's words come up several times.
        self.encode: Callable[[str], list[int]] = functools.cache(self._inner.encode)
        if len(self._inner.cache) > self._MAX_REMEMBERED_WORDS:  # it remembers every word, and labels may keep changing
            _tokenizer.cache_clear()
