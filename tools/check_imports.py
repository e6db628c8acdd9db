"""Runs import-linter on the core and every folder of plugins/, so that none can be forgotten."""

import sys
import tempfile
from pathlib import Path

from importlinter.cli import lint_imports

ROOT = Path(__file__).resolve().parent.parent
CORE = ROOT / "tracelens_core"

CONTRACTS = """
[importlinter]
root_packages = {roots}

[importlinter:contract:core]
name = The core imports no plugin
type = forbidden
source_modules = tracelens_core
forbidden_modules = {plugins}

[importlinter:contract:plugins]
name = No plugin imports another
type = independence
modules = {plugins}

[importlinter:contract:public]
name = Plugins use only the core's public API
type = forbidden
allow_indirect_imports = true
source_modules = {plugins}
forbidden_modules = {private}
"""


def main() -> int:
    packages = sorted(path.parent for path in ROOT.glob("plugins/*/tracelens_*/__init__.py"))
    sys.path[:0] = map(str, [ROOT, *(package.parent for package in packages)])
    plugins = [package.name for package in packages]
    files = [*CORE.glob("[a-z]*.py"), *CORE.glob("*/__init__.py")]
    private = [file for file in files if "\n__all__ = " not in file.read_text(encoding="utf-8")]
    lists = {
        "roots": ["tracelens_core", *plugins],
        "plugins": plugins,
        "private": sorted(
            f"tracelens_core.{f.relative_to(CORE).parts[0].removesuffix('.py')}" for f in private
        ),
    }
    text = CONTRACTS.format(**{k: "".join(f"\n    {n}" for n in v) for k, v in lists.items()})
    with tempfile.TemporaryDirectory() as folder:
        config = Path(folder, "contracts.ini")
        config.write_text(text)
        return lint_imports(str(config), no_cache=True, no_logo=True)


if __name__ == "__main__":
    sys.exit(main())
