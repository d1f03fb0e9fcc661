"""The rules of the code's shape, read from its source. Imports inside functions and for type checking count too."""

import ast
import re
import sys
import tomllib
from collections import defaultdict
from graphlib import TopologicalSorter
from importlib.metadata import packages_distributions
from importlib.util import resolve_name
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ("firmware_bridge", "models", "gateway")  # each may import those before it


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


FIRMWARE = ROOT / "firmware_bridge/nucleo/main.py"  # it runs on a microcontroller, and nothing imports it
PATHS = {module_name(path): path for package in PACKAGES for path in (ROOT / package).rglob("*.py") if path != FIRMWARE}


def top_level(module):
    return module.partition(".")[0]


def imported_by(module, tree):
    package = ".".join(PATHS[module].parent.relative_to(ROOT).parts)
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            source = resolve_name("." * node.level + (node.module or ""), package)
            for alias in node.names:
                submodule = f"{source}.{alias.name}"
                yield submodule if submodule in PATHS else source


@pytest.fixture(scope="module")
def trees():
    return {module: ast.parse(path.read_bytes()) for module, path in PATHS.items()}


@pytest.fixture(scope="module")
def imports(trees):
    """Pairs of a module and a module that it imports."""
    return sorted({(module, imported) for module, tree in trees.items() for imported in imported_by(module, tree)})


def test_imports_run_one_way(imports):
    for module, imported in imports:
        later_packages = PACKAGES[PACKAGES.index(top_level(module)) + 1 :]
        assert top_level(imported) not in later_packages, f"{module} imports {imported}"


def test_only_the_command_line_imports_the_command_line(imports):
    importers = {module for module, imported in imports if f"{imported}.".startswith("gateway.cli.")}
    outside = {module for module in importers if not f"{module}.".startswith("gateway.cli.")}
    assert outside == {"gateway.__main__"}  # the entry point of `python -m gateway`


def test_there_is_no_import_cycle(imports):
    graph = TopologicalSorter()
    for module, imported in imports:
        graph.add(module, imported)
    graph.prepare()  # raises CycleError, which names the cycle


def test_no_class_name_is_defined_twice(trees):
    homes = defaultdict(list)
    for module, tree in trees.items():
        for node in ast.walk(tree):
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(module)
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}


def distribution_name(requirement):
    return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")


def test_every_imported_library_is_declared(imports):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    declared = set(map(distribution_name, project["dependencies"]))
    for extra, requirements in project["optional-dependencies"].items():
        if extra != "dev":
            declared.update(map(distribution_name, requirements))
    providers = packages_distributions()
    libraries = {top_level(imported) for _, imported in imports} - {*PACKAGES, *sys.stdlib_module_names}
    for library in libraries:
        # An extra that is not installed is known by its module's name alone.
        assert declared.intersection(map(distribution_name, providers.get(library, [library]))), library
