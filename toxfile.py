"""Gives tox.ini what follows from plugins/, so that no list of plugins is kept by hand."""

import sys
from pathlib import Path

from tox.config.loader.memory import MemoryLoader
from tox.config.sets import ConfigSet
from tox.plugin import impl
from tox.session.state import State

sys.path.append(str(Path(__file__).parent / "tools"))
from packages import CORE, PLUGINS, ROOT, Package


@impl
def tox_extend_envs() -> list[str]:
    return [plugin.name for plugin in PLUGINS]


@impl
def tox_add_core_config(core_conf: ConfigSet, state: State) -> None:
    seeds = state.conf.memory_seed_loaders
    for plugin in PLUGINS:
        seeds[plugin.name].append(MemoryLoader(deps=_deps([plugin]), labels={"plugins"}))
    for name in ("integration", "types"):
        seeds[name].append(MemoryLoader(deps=_deps(PLUGINS)))


def _deps(plugins: list[Package]) -> list[str]:
    """These plugins, what they require, and what their tests need."""
    tested = {CORE, *plugins}
    lines = []
    for package in tested.union(*(plugin.needs() for plugin in plugins)):
        extra = "[test]" if package in tested and "test" in package.extras else ""
        lines.append(f"-e {package.folder.relative_to(ROOT).as_posix()}{extra}")
    return sorted(lines)
