"""tracelens: why is this run slow, what do I fix first, and what will I gain?

The public API is the names in `__init__.pyi`, and the `__all__` of the modules that have one.
Names load on first use, so that `tracelens --help` needs neither numpy nor pandas.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
