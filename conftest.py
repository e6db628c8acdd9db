"""Lets each tests folder import its own helper modules, which therefore need unique names."""

import sys
from pathlib import Path

_ROOT = Path(__file__).parent
sys.path += map(
    str,
    [_ROOT / "tests", _ROOT / "tests/integration", _ROOT / "tools", *_ROOT.glob("plugins/*/tests")],
)
