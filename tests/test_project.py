"""The shape of the package: its public names, its layers, and what starting it costs."""

import ast
import importlib
import pkgutil
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import unspur

SOURCE = Path(unspur.__file__).parent
PUBLIC = {
    "unspur": (
        "NuRDClassifier NuRDRegressor UnspurError UnspurWarning audit compare export_onnx load nuisance_weights "
        "read_table"
    ),
    "unspur.datasets": (
        "FlipSplit Sample flip_split make_colored_digits make_gaussian_classes make_gaussian_regression swap_core"
    ),
    "unspur.metrics": "invariant_penalty spurious_feature_score worst_case_score worst_case_scorer worst_cell_score",
    "unspur.neural": (
        "Critic GaussianGenerator IRMClassifier NeuralNuRDClassifier NeuralNuRDRegressor PixelCNNGenerator "
        "PretrainedEncoder SplitVAE VQVAEGenerator generate_randomized nuisance_penalty"
    ),
    "unspur.sources": "Border HighPass Inferred IntensityFilter RegionMask ShuffledNgrams ShuffledPatches",
}
# Top first. The package's own __init__ hands out the public names, so only the commands are above it.
LAYERS = [
    ["__main__"],
    ["_cli"],
    ["__init__"],
    ["_load", "_export", "_train"],
    ["neural", "sources"],
    ["_api"],
    ["_cluster"],
    ["_nurd"],
    ["_audit"],
    ["metrics"],
    ["_nuisance"],
    ["_learners"],
    ["_tables"],
    ["_io"],
    ["_data", "datasets"],
    ["_seeds"],
    ["_errors", "_records", "_process_state", "_progress", "__version__"],
]
DEPTH = {part: depth for depth, row in enumerate(LAYERS) for part in row}


def imported_names(code, package):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def forbidden_imports(path, code):
    """The imports that the module at `path`, relative to the package, may not have."""
    home = Path(path).parts[0].removesuffix(".py")
    for name in imported_names(code, ".".join(["unspur", *Path(path).parent.parts])):
        top, part, *_ = [*name.split("."), ""]
        part = part if part in DEPTH else "__init__"
        if (top == "torch" and home != "neural") or (
            top == "unspur" and part != home and DEPTH[part] <= DEPTH[home]
        ):
            yield name


@pytest.mark.parametrize("name", PUBLIC)
def test_public_names_are_pinned_and_exist(name):
    module = importlib.import_module(name)
    assert sorted(module.__all__) == PUBLIC[name].split()
    assert all(callable(getattr(module, public)) for public in module.__all__)


def test_every_other_module_is_private():
    modules = [module.name for module in pkgutil.walk_packages([str(SOURCE)], "unspur.")]
    assert {"unspur", *(name for name in modules if "._" not in name)} == set(PUBLIC)


def test_every_part_has_a_layer():
    assert {module.name for module in pkgutil.iter_modules([str(SOURCE)])} <= set(DEPTH)


def test_modules_import_only_from_below_and_only_neural_imports_torch():
    found = [
        f"{path.relative_to(SOURCE)} imports {name}"
        for path in SOURCE.rglob("*.py")
        for name in forbidden_imports(path.relative_to(SOURCE), path.read_text(encoding="utf-8"))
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


@pytest.mark.parametrize(
    "words", ["--help", "--version", "fit --help", "export --help", "predict --help", "demo --help"]
)
def test_help_imports_no_heavy_library(words):
    command = [sys.executable, "-X", "importtime", "-m", "unspur", *words.split()]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"lightgbm", "numpy", "pandas", "sklearn", "torch"}
