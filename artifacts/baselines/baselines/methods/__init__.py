"""A method is one file in this folder, and the setting `method` names it. The file defines:

- `strategy(run)`, which returns the server's Flower strategy;
- `train(client)`, which returns an `Update`, if its clients do more than plain SGD.
"""

import functools
import importlib
import pkgutil
from types import ModuleType


@functools.cache
def named(name: str) -> ModuleType:
    known = [module.name for module in pkgutil.iter_modules(__path__)]
    if name not in known:
        raise ValueError(f"`method` is {name!r}; the folder methods has {', '.join(known)}")
    return importlib.import_module(f"{__name__}.{name}")
