"""The optional parts, and what each needs."""

import sys
from collections.abc import Iterable
from importlib.util import find_spec

from tpt_fast.errors import SettingsError

EXTRAS = {
    "camera": ("av",),
    "detect": ("transformers", "scipy"),
    "eval": ("matplotlib",),
    "ray": ("ray", "pyarrow", "pandas"),
    "serve": ("fastapi", "fastapi_offline", "uvicorn", "python_multipart", "prometheus_client", "cachetools"),
    "site": ("av", "httpx", "paho"),
}

_PACKAGES = {"paho": "paho-mqtt"} | dict.fromkeys(EXTRAS["ray"], '"ray[data]"')


def missing_modules(extra: str) -> list[str]:
    return [module for module in EXTRAS[extra] if not find_spec(module)]


def install_command(extras: Iterable[str]) -> str:
    """It names their packages: installing tpt-fast again would bring a GPU's packages into a CPU install."""
    packages = {_PACKAGES.get(module, module.replace("_", "-")) for extra in extras for module in EXTRAS[extra]}
    installer = "pip install" if find_spec("pip") else f'uv pip install --python "{sys.executable}"'
    return " ".join([installer, *sorted(packages)])


def require_extra(extra: str) -> None:
    if missing := missing_modules(extra):
        raise SettingsError(f"this needs {', '.join(missing)}, of the extra [{extra}]. Run: {install_command([extra])}")
