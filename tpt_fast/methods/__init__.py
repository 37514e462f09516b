"""The methods' settings, and their names."""

import dataclasses
from typing import Any

from tpt_fast.errors import SettingsError
from tpt_fast.methods.average import Average
from tpt_fast.methods.base import Method
from tpt_fast.methods.fast import Fast
from tpt_fast.methods.ist import Ist
from tpt_fast.methods.memory import MemoryMethod
from tpt_fast.methods.mta import Mta
from tpt_fast.methods.online import Online
from tpt_fast.methods.tda import Tda
from tpt_fast.methods.together import Together
from tpt_fast.methods.tpt import Tpt
from tpt_fast.methods.zero import Zero
from tpt_fast.methods.zero_shot import Ensemble, ZeroShot

__all__ = [
    "METHODS",
    "Average",
    "Ensemble",
    "Fast",
    "Ist",
    "Method",
    "Mta",
    "Online",
    "Tda",
    "Together",
    "Tpt",
    "Zero",
    "ZeroShot",
    "parse_method",
]

DEFAULT_METHOD = "fast"

METHODS: dict[str, Method] = {
    "fast": Fast(),
    "together": Together(),
    "zero-shot": ZeroShot(),
    "ensemble": Ensemble(),
    "average": Average(),
    "zero": Zero(),
    "mta": Mta(),
    "tpt": Tpt(),
    "tpt-kl": Tpt(kl=0.1),
    "tpt-vote": Tpt(selection="vote"),
    "c-tpt": Tpt(dispersion=50.0),
    "online": Online(),
    "ist": Ist(),
    "tda": Tda(),
}

_TRUTH = {"true": True, "false": False}


def parse_method(method: str | Method) -> Method:
    """Settings from a name such as `tpt-kl`, or from a name with changes such as `tpt-kl:views=128,augmix=true`."""
    if isinstance(method, Method):
        return method
    name, _, changes = str(method).partition(":")
    if name not in METHODS:
        raise SettingsError(f"unknown method {name!r}; choose from {', '.join(METHODS)}")
    defaults = {key: value for key, value in vars(METHODS[name]).items() if isinstance(value, str | int | float)}
    settings: dict[str, Any] = {}
    for change in filter(None, changes.split(",")):
        key, _, text = (part.strip() for part in change.partition("="))
        if key not in defaults:
            raise SettingsError(f"{name} has no setting {key!r}; it has: {', '.join(defaults) or 'none'}")
        kind = type(defaults[key])
        try:
            settings[key] = _TRUTH[text.lower()] if kind is bool else kind(text)
        except (KeyError, ValueError):
            raise SettingsError(f"write {key}=VALUE with a value like {defaults[key]}, not {text!r}") from None
    return build_method(name, settings)


def has_memory(method: str | Method) -> bool:
    return isinstance(parse_method(method), MemoryMethod)


def sees_all_first(method: str | Method) -> bool:
    return isinstance(parse_method(method), Together)


def method_name(method: Method) -> str:
    """The first name of its kind, from which `build_method` and its settings make it again."""
    return next((name for name, known in METHODS.items() if type(known) is type(method)), type(method).__name__)


def describe_method(method: str | Method) -> str:
    """As `--method` would take it."""
    if isinstance(method, str):
        return method
    if exact := [name for name, known in METHODS.items() if known == method]:
        return exact[0]
    name = method_name(method)
    changed = (
        f"{key}={value}" for key, value in vars(method).items() if getattr(METHODS.get(name), key, None) != value
    )
    return f"{name}:{','.join(changed)}"


def build_method(name: str, settings: dict[str, Any]) -> Method:
    frozen = {key: tuple(value) if isinstance(value, list) else value for key, value in settings.items()}
    return dataclasses.replace(METHODS[name], **frozen)
