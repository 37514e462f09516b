"""Imports point down."""

import ast

import pytest

from tests.support import ROOT

LAYERS = [
    {"__main__"},
    {"cli"},
    {"site"},
    {"adapt", "bench", "camera", "cluster", "doctor", "evaluate", "huggingface", "prepare", "serve"},
    {"jobs"},
    {"classifier"},
    {"stream"},
    {"portable"},
    {"pipeline"},
    {"methods", "prediction"},
    {"labels"},
    {"text", "vision"},
    {"models"},
    {"runtime"},
    {"storage"},
    {"errors", "__version__"},
]
DEPTH = {name: depth for depth, names in enumerate(LAYERS) for name in names}


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_the_runtime_imports_downward():
    package = ROOT / "tpt_fast"
    for path in set(package.rglob("*.py")) - {package / "__init__.py"}:
        own = path.relative_to(package).parts[0].removesuffix(".py")
        for top, *rest in imports_of(path):
            assert top != "tpt_fast" or rest[0] == own or DEPTH[rest[0]] > DEPTH[own], (path, rest)


def test_only_its_command_imports_adapt():
    package = ROOT / "tpt_fast"
    users = {
        path.relative_to(package).as_posix()
        for path in package.rglob("*.py")
        if any(parts[:2] == ["tpt_fast", "adapt"] for parts in imports_of(path))
    }
    assert {path for path in users if not path.startswith("adapt/")} == {"cli/adapt.py"}


@pytest.mark.parametrize(
    ("folder", "forbidden"),
    [
        ("kernels", {"tpt_fast", "tpt_fast_export"}),
        ("export", {"tpt_fast", "tpt_fast_kernels"}),
        ("tpt_fast/methods", {"onnxruntime", "click", "pathlib", "os"}),
    ],
)
def test_inner_parts_stand_alone(folder, forbidden):
    used = {parts[0] for path in (ROOT / folder).rglob("*.py") for parts in imports_of(path)}
    assert "torch" in used
    assert not used & forbidden
