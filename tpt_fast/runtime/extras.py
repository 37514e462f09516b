"""The optional parts, and what each needs."""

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


def missing_modules(extra: str) -> list[str]:
    return [module for module in EXTRAS[extra] if not find_spec(module)]


def require_extra(extra: str) -> None:
    if missing := missing_modules(extra):
        raise SettingsError(f"this needs {', '.join(missing)}. In tpt-fast's folder, run: pip install '.[{extra}]'")
