"""The global random generators of the libraries that apps use."""

import functools
import hashlib
import random
import sys
from importlib import import_module
from typing import Any


def seed_libraries(seed: int | None, *purpose: object) -> None:
    """Give each purpose its own numbers, whichever process serves it and whatever ran there before."""
    if seed is None:
        return
    number = int.from_bytes(hashlib.sha256(repr((seed, *purpose)).encode()).digest()[:4], "big") >> 1
    if keras := sys.modules.get("keras"):
        keras.utils.set_random_seed(number)
    elif tensorflow := sys.modules.get("tensorflow"):
        tensorflow.random.set_seed(number)
    if torch := sys.modules.get("torch"):
        torch.manual_seed(number)
    import_module("numpy.random").seed(number)
    random.seed(number)


@functools.cache
def separate_flowers_jitter() -> None:
    """Give Flower's heartbeats and retries a generator of their own. They draw at no fixed moment."""
    shared, own = random.uniform, random.Random().uniform

    def uniform(a: float, b: float) -> float:
        caller = sys._getframe(1).f_globals.get("__name__", "")
        return (own if caller.startswith("flwr.") else shared)(a, b)

    random.uniform = uniform


def hash_seed(seed: int | None) -> dict[str, str]:
    """Return the variable that fixes the order of a new process's sets."""
    return {} if seed is None else {"PYTHONHASHSEED": str(seed)}


def generator_states() -> dict[str, Any]:
    states = {"random": random.getstate(), "numpy": import_module("numpy.random").get_state()}
    if torch := sys.modules.get("torch"):
        states["torch"] = torch.get_rng_state()
        if torch.cuda.is_initialized():
            states["cuda"] = torch.cuda.get_rng_state_all()
    return states


def restore_generators(states: dict[str, Any]) -> None:
    random.setstate(states["random"])
    import_module("numpy.random").set_state(states["numpy"])
    if "torch" in states:
        torch = import_module("torch")
        torch.set_rng_state(states["torch"])
        torch.cuda.set_rng_state_all(states.get("cuda", [])[: torch.cuda.device_count()])
