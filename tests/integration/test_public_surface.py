"""What programs rely on: names, signatures, hooks, flags, options, columns and routes."""

import ast
import json
import subprocess
import sys

import pin_surface
import public_names
import pytest

from tracelens_core import Pipeline
from tracelens_core.base.bundled import BUNDLED, PLUGIN_BY_COMMAND

# What bundled plugins may use of the core besides its public names. It may change in any release.
HELPERS = (
    *(
        "base.codes",
        "base.diagnostics",
        "base.display",
        "base.options",
        "base.printing",
        "base.scratch",
        "base.terminal",
        "edited_sheets",
        "reading.formats",
        "reading.left_out",
        "builtin.stall_table",
        "cli.flags",
    ),
    *(
        "engine.annotations",
        "engine.copies",
        "engine.cropping",
        "engine.events",
        "engine.kernel_details",
        "evidence",
        "evidence.explanation",
        "evidence.ranks",
        "evidence.stretches",
        "engine.recurrence",
        "engine.selection",
        "engine.shared_tables",
        "engine.steps",
        "engine.stalls",
        "engine.syncs",
        "engine.tables",
        "model.activities",
        "model.evidence",
        "model.names",
        "model.op_call",
    ),
    *("model.vocabulary", "writing.ownership"),
)


@pytest.fixture(scope="module")
def surface():
    # In a process of its own, since commands remember the plugins that other tests gave them.
    code = "import json, pin_surface; print(json.dumps(list(pin_surface.surface())))"
    tools = public_names.ROOT / "tools"
    return set(json.loads(subprocess.check_output([sys.executable, "-c", code], cwd=tools)))


def test_nothing_that_was_public_has_gone_or_changed(surface):
    gone = sorted(pin_surface.pinned() - surface)
    assert not gone, "programs rely on these, so bring them back:\n" + "\n".join(gone)


def test_nothing_becomes_public_by_accident(surface):
    new = sorted(surface - pin_surface.pinned())
    assert not new, "if these are meant to last, run tools/pin_surface.py:\n" + "\n".join(new)


def private_imports(pattern):
    public = {module.__name__: set(module.__all__) for module in public_names.modules()}
    public["tracelens_core"] |= {name.partition(".")[2] for name in public}
    imported = {
        (node.module, alias.name)
        for path in public_names.ROOT.glob(pattern)
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith(tuple(public))
        for alias in node.names
    }
    assert ("tracelens_core", "hookimpl") in imported
    return {f"{module}.{name}" for module, name in imported if name not in public.get(module, ())}


def test_the_examples_import_only_documented_names():
    assert not private_imports("examples/tracelens-*/**/*.py")


def test_bundled_plugins_import_only_those_and_the_helpers_meant_for_them():
    imported = private_imports("plugins/*/tracelens_*/**/*.py")
    of_the_core = (name for name in imported if name.startswith("tracelens_core."))
    helpers = tuple(f"tracelens_core.{module}" for module in HELPERS)
    assert not [name for name in of_the_core if not name.startswith(helpers)]


def test_the_core_knows_which_plugin_has_each_bundled_command():
    commands = Pipeline()._plugins.collect("commands")
    shown = {one.name: owner for owner, one in commands if owner in BUNDLED and not one.hidden}
    assert shown == PLUGIN_BY_COMMAND
