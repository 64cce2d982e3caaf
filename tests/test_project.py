"""The shape of the package: its public names, its layers, and what starting it costs."""

import ast
import importlib
import inspect
import pkgutil
import subprocess
import sys
import typing
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path
from typing import Any

import pytest

import unspur

SOURCE = Path(unspur.__file__).parent
PUBLIC = {
    "unspur": (
        "NuRDClassifier NuRDRegressor UnspurError UnspurWarning audit compare explain export_onnx fit_student "
        "load monitor nuisance_weights read_table scan"
    ),
    "unspur.datasets": (
        "FlipSplit Sample flip_split make_colored_digits make_gaussian_classes make_gaussian_regression swap_core"
    ),
    "unspur.metrics": "invariant_penalty spurious_feature_score worst_case_score worst_case_scorer worst_cell_score",
    "unspur.neural": (
        "Critic GaussianGenerator IRMClassifier NeuralNuRDClassifier NeuralNuRDRegressor PixelCNNGenerator "
        "PretrainedEncoder SplitVAE VQVAEGenerator generate_randomized nuisance_penalty"
    ),
    "unspur.sources": (
        "Border Concepts HighPass Inferred IntensityFilter Length Overlap RegionMask ShuffledNgrams ShuffledPatches "
        "Words"
    ),
    "unspur.typing": "ArrayLike ColumnNames Explanation Features Monitoring Report Scan Seed Source TableLike",
}
# Top first. The package's own __init__ hands out the public names, so only the commands are above it.
LAYERS = [
    ["__main__"],
    ["_cli"],
    ["_files"],
    ["__init__"],
    ["_load", "_export"],
    ["neural", "sources", "typing"],
    ["_monitor", "_student"],
    ["_questions"],
    ["_estimators"],
    ["_render", "_cluster"],
    ["_nurd"],
    ["_monitor.stored"],  # the part of the monitor that a fit makes and a model file holds
    ["metrics"],
    ["_nuisance"],
    ["_shift"],
    ["_learners"],
    ["_tables"],
    ["_io"],
    ["_data", "datasets"],
    ["_seeds", "_types"],
    ["_errors", "_records", "_process_state", "_progress", "__version__"],
    ["_shell"],
]
DEPTH = {part: depth for depth, row in enumerate(LAYERS) for part in row}
# `audit_` and `adapt` belong to the estimator, but their code builds on the estimator, so it is imported late.
# `Concepts` is a source, which must import without torch, and its model is loaded on first use.
LATE_IMPORTS = {
    "unspur._estimators.base": {"unspur._monitor.adapt", "unspur._questions.audit.api"},
    "unspur._nuisance.sources.concepts": {"unspur.neural._pretrained.meanings"},
}
# The papers' methods are kept out of the default network fit. Only these modules may import from them.
PAPERS = "unspur.neural._papers"
MAY_IMPORT_PAPERS = {"unspur.neural", "unspur.neural._paper_options", "unspur._load"}
DOCUMENTED = {"_asdict", "_getframe", "_replace"}  # by Python, in spite of their underscore


def imported_names(code, package):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def part_of(name):
    """The innermost entry of LAYERS that holds this dotted name."""
    return max(
        (part for part in DEPTH if f"{name}.".startswith(f"unspur.{part}.")), key=len, default="__init__"
    )


def forbidden_imports(path, code):
    """The imports that the module at `path`, relative to the package, may not have."""
    home = part_of(module_name(path))
    for name in imported_names(code, ".".join(["unspur", *Path(path).parent.parts])):
        top, part = name.partition(".")[0], part_of(name)
        if name.rpartition(".")[0] in LATE_IMPORTS.get(module_name(path), ()):
            continue
        if (top == "torch" and home != "neural") or (
            top == "unspur" and part != home and DEPTH[part] <= DEPTH[home]
        ):
            yield name


def imports_of_papers(path, code):
    """The imports from the papers' code that the module at `path` may not have."""
    if module_name(path) in MAY_IMPORT_PAPERS or f"{module_name(path)}.".startswith(f"{PAPERS}."):
        return []
    names = imported_names(code, ".".join(["unspur", *Path(path).parent.parts]))
    return [name for name in names if f"{name}.".startswith(f"{PAPERS}.")]


def module_name(path):
    return ".".join(["unspur", *Path(path).with_suffix("").parts]).removesuffix(".__init__")


def import_circle(sources):
    """Some modules that import each other in a ring, late imports included, or None. `sources` has code by path."""
    modules, needs = {module_name(path) for path in sources}, {}
    for path, code in sources.items():
        names = imported_names(code, ".".join(["unspur", *Path(path).parent.parts]))
        found = {name if name in modules else name.rpartition(".")[0] for name in names}
        # The package's own __init__ imports on first use only, and the layers place it.
        own = module_name(path)
        needs[own] = found & modules - {"unspur", own, *LATE_IMPORTS.get(own, ())}
    try:
        TopologicalSorter(needs).prepare()
    except CycleError as error:
        return error.args[1]
    return None


def private_names_of_others(code):
    """Those that the code uses but does not define, other than on itself."""
    nodes = list(ast.walk(ast.parse(code)))
    own = {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.ClassDef)}
    own |= {node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)}
    used = set()
    for node in nodes:
        if isinstance(node, ast.Attribute):
            if ast.unparse(node.value) not in ("self", "cls", "super()"):
                used.add(node.attr)
            elif isinstance(node.ctx, ast.Store):
                own.add(node.attr)
        elif isinstance(node, ast.ImportFrom) and node.module:
            used |= {alias.name for alias in node.names}
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("getattr", "hasattr", "setattr"):
            owner, name = map(ast.unparse, node.args[:2])
            used |= (
                set() if owner == "self" or not isinstance(node.args[1], ast.Constant) else {name.strip("'")}
            )
    return {name for name in used - own - DOCUMENTED if name.startswith("_") and not name.endswith("__")}


@pytest.fixture(scope="module")
def sources():
    return {path.relative_to(SOURCE): path.read_text(encoding="utf-8") for path in SOURCE.rglob("*.py")}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_names_are_pinned_and_exist(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == PUBLIC[name].split()
    assert [public for public in module.__all__ if not hasattr(module, public)] == []


def test_every_other_module_is_private():
    modules = [module.name for module in pkgutil.walk_packages([str(SOURCE)], "unspur.")]
    assert {"unspur", *(name for name in modules if "._" not in name)} == set(PUBLIC)


def test_every_part_has_a_layer():
    assert {module.name for module in pkgutil.iter_modules([str(SOURCE)])} <= set(DEPTH)


def test_modules_import_only_from_below_and_only_neural_imports_torch(sources):
    found = [
        f"{path} imports {name}" for path, code in sources.items() for name in forbidden_imports(path, code)
    ]
    assert found == []


@pytest.mark.parametrize(
    ("path", "code", "allowed"),
    [
        ("_tables/read.py", "from .._io.atomic import atomic_path", True),
        ("_nurd/head.py", "from .. import __version__, metrics", True),
        ("_tables/read.py", "from .._nurd.head import Head", False),
        ("_data/text.py", "from .. import datasets", False),
        ("metrics.py", "def late():\n    from . import load", False),
        ("_errors.py", "import unspur._cli", False),
        ("_cli/fit.py", "from torch import nn", False),
    ],
)
def test_the_layer_check_tells_good_imports_from_bad(path, code, allowed):
    assert (list(forbidden_imports(path, code)) == []) is allowed


def test_the_default_network_fit_imports_nothing_from_the_papers(sources):
    assert {path: names for path, code in sources.items() if (names := imports_of_papers(path, code))} == {}


@pytest.mark.parametrize(
    ("path", "code", "allowed"),
    [
        ("neural/_paper_options.py", "from ._papers.critic import Critic", True),
        ("neural/_papers/generators/base.py", "from ..settings import Presets", True),
        ("neural/_backend.py", "from ._papers.critic import Critic", False),
        ("neural/_pretrained/body.py", "def late():\n    from .. import _papers", False),
        ("_export/networks.py", "import unspur.neural._papers.irm", False),
    ],
)
def test_the_check_of_the_papers_tells_good_imports_from_bad(path, code, allowed):
    assert (imports_of_papers(path, code) == []) is allowed


def test_no_imports_go_in_a_circle(sources):
    assert import_circle(sources) is None


@pytest.mark.parametrize(
    "back", ["from .a import f", "from . import a", "def late():\n    from .._io.a import f"]
)
def test_the_circle_check_finds_a_ring_inside_a_layer(back):
    ring = {"_io/a.py": "from .b import g", "_io/b.py": "from .c import h", "_io/c.py": back}
    assert set(import_circle(ring)) == {"unspur._io.a", "unspur._io.b", "unspur._io.c"}
    assert import_circle(ring | {"_io/c.py": ""}) is None


def test_no_module_reaches_for_the_private_names_of_another(sources):
    assert {path: names for path, code in sources.items() if (names := private_names_of_others(code))} == {}


@pytest.mark.parametrize(
    ("code", "allowed"),
    [
        ("self._result", True),
        ("class A:\n    _tag: str\ndef tag(a):\n    return a._tag", True),
        ("model._result", False),
        ("model._result = 1", False),
        ("hasattr(model, '_tag')", False),
        ("from .head import _calibrated", False),
    ],
)
def test_the_privacy_check_tells_good_uses_from_bad(code, allowed):
    assert (private_names_of_others(code) == set()) is allowed


@pytest.mark.parametrize(
    "words", ["--help", "--version", "fit --help", "export --help", "predict --help", "demo --help"]
)
def test_help_imports_no_heavy_library(words):
    command = [sys.executable, "-X", "importtime", "-m", "unspur", *words.split()]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"lightgbm", "numpy", "pandas", "sklearn", "torch"}


def public_callables():
    """The public functions, and the constructors, methods and properties that our public classes define."""
    for module, names in PUBLIC.items():
        for name in names.split():
            public = getattr(importlib.import_module(module), name)
            if inspect.isfunction(public):
                yield name, public
            elif inspect.isclass(public):
                for attribute, member in inspect.getmembers_static(public):
                    function = getattr(member, "fget", None) or getattr(member, "func", None) or member
                    function = getattr(function, "__func__", function)
                    is_public = attribute in ("__init__", "__call__") or not attribute.startswith("_")
                    if (
                        is_public
                        and inspect.isfunction(function)
                        and function.__module__.startswith("unspur.")
                    ):
                        yield function.__qualname__, function


def test_public_annotations_resolve_and_no_parameter_is_any():
    pytest.importorskip("torch")
    untyped = set()
    for name, function in public_callables():
        hints = typing.get_type_hints(function)
        for parameter in inspect.signature(function).parameters.values():
            is_named = parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
            if is_named and parameter.name not in ("self", "cls") and hints.get(parameter.name, Any) is Any:
                untyped.add(f"{name}({parameter.name})")
    assert sorted(untyped) == []
