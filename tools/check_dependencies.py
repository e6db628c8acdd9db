"""Each package declares what it imports, and nothing else. Run by `tox -e packaging`."""

import ast
import sys

import pytest
from packages import CORE, PACKAGES, PLUGINS
from packaging.utils import canonicalize_name

STANDARD = {*sys.stdlib_module_names, "compression"}  # which came with Python 3.14
DISTRIBUTIONS = {"backports": "backports-zstd", "google": "protobuf"}
# Imported only by code that runs in another program's environment, which has them already.
FROM_THE_HOST = {
    "core": {"pytest"},  # the fixtures
    "inference": {"torch", "triton"},  # the recorder, inside a server
    "replay": {"torch"},  # the exported script
}


def imported(paths):
    """The third-party distributions that these files import, at any depth."""
    modules = set()
    for path in paths:
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    tops = {module.partition(".")[0] for module in modules} - STANDARD
    return {DISTRIBUTIONS.get(top, canonicalize_name(top)) for top in tops} - set(PACKAGES)


def declared(requirements):
    return {canonicalize_name(one.name) for one in requirements} - set(PACKAGES)


@pytest.mark.parametrize("package", PACKAGES.values(), ids=str)
def test_it_declares_exactly_what_it_imports(package):
    optional = (one for extra, group in package.extras.items() if extra != "test" for one in group)
    expected = declared([*package.requirements, *optional]) | FROM_THE_HOST.get(package.name, set())
    assert imported((package.folder / package.module).rglob("*.py")) == expected


@pytest.mark.parametrize("package", PACKAGES.values(), ids=str)
def test_each_dependency_has_a_floor_of_its_own_or_the_cores(package):
    unbounded = declared(one for one in package.requirements if not one.specifier)
    assert unbounded <= declared(one for one in CORE.requirements if one.specifier)


@pytest.mark.parametrize("plugin", PLUGINS, ids=str)
def test_it_states_a_range_of_the_core_and_of_each_plugin_that_it_requires(plugin):
    ranges = {one.name: one.specifier for one in plugin.requirements if one.name in PACKAGES}
    assert CORE.distribution in ranges
    for name, versions in ranges.items():
        assert {bound.operator for bound in versions} >= {">=", "<"}, name
        assert PACKAGES[name].version in versions, name
