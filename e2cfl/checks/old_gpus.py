"""Refuses a build of PyTorch that cannot use the GPUs asked for, before they are waited or paid for."""

import re
from collections.abc import Iterable

from e2cfl.deployment.plan import Plan
from e2cfl.errors import E2cflError
from e2cfl.flower.environment.lock import System
from e2cfl.flower.environment.resolver import Resolver
from e2cfl.runtime.common.host.gpus import OLD_GPU_HINT

# Scaleway's RENDER-S has a P100. In a constraint, `!` excludes what follows.
_BEFORE_TURING = re.compile(
    r"(?<![a-z\d!])(?:tesla|gtx)?(v100|p100|p40|k80|m40|1080(?!\d)|volta|pascal|render-s)", re.I
)
_NAMING_KEYS = ("gpus", "constraint", "commercial_type")
_NAMING_OPTIONS = re.compile(r"--(?:gres|gpus[a-z-]*)=[^'\"]*")


def check_gpu_age(plan: Plan, resolvers: Iterable[Resolver]) -> None:
    asked = [part.settings | options for part in plan.parts for options in part.asked().values()]
    names = " ".join(str(each.get(key, "")) for each in asked for key in _NAMING_KEYS)
    options = [part.settings.get("options") for part in plan.parts] + [each.get("options") for each in asked]
    names = " ".join([names, *_NAMING_OPTIONS.findall(str(options))])
    if plan.rehearsal or not (old := _BEFORE_TURING.search(names)):
        return
    for resolver in resolvers:
        packages = {each.name: each.version for each in resolver.default_lock(System.here()).downloads}
        if "torch" in packages and (packages["torch"].endswith("+cu130") or "nvidia-cudnn-cu13" in packages):
            message = f"torch {packages['torch']} is built for CUDA 13, which cannot use a {old[1]} GPU"
            raise E2cflError(message, f"{OLD_GPU_HINT}, or ask for a newer GPU")
