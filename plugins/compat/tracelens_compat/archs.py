"""The hardware spec that a script's flags name, which `TL_EXTENSION` packages may provide."""

import importlib.util
import os
from argparse import Namespace
from pathlib import Path

from tracelens_core import InputError

_ARCH_FOLDER = "Agent/Analysis/utils/arch"


def chosen_arch(args: Namespace) -> str | None:
    """The `arch` option. Of the packages that have the platform, the last counts."""
    if args.gpu_arch_json_path and args.gpu_arch_platform:
        raise InputError("Give --gpu_arch_json_path or --gpu_arch_platform, not both.")
    if args.gpu_arch_json_path:
        return str(args.gpu_arch_json_path.absolute())
    if not args.gpu_arch_platform:
        return None
    for package in reversed(list(filter(None, os.environ.get("TL_EXTENSION", "").split(":")))):
        for folder in _folders_of(package):
            if (path := Path(folder, _ARCH_FOLDER, f"{args.gpu_arch_platform}.json")).is_file():
                return str(path)
    return str(args.gpu_arch_platform)


def _folders_of(package: str) -> list[str]:
    try:
        spec = importlib.util.find_spec(package)
    except ImportError:
        spec = None
    if not (spec and spec.submodule_search_locations):
        raise InputError(f"TL_EXTENSION names {package!r}, which is no importable package.")
    return list(spec.submodule_search_locations)
