"""The GPUs that a process may use, and whether the app's framework sees them.

`python -m e2cfl_runtime.common.host.gpus FRAMEWORK` fails unless that framework can compute on one.
"""

import functools
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from importlib import import_module, util
from pathlib import Path

from ..app.contents import files_in
from ..errors import RunError

# By default CUDA numbers the fastest GPU first, and nvidia-smi goes by the bus.
BUS_ORDER = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}

EXCLUSIVE = "the GPUs are in Exclusive Process mode, which admits one process to each"
OLD_GPU_HINT = "Choose PyTorch's build for CUDA 12.6: set UV_TORCH_BACKEND=cu126"

_CUDA, _HIP, _ROCR = "CUDA_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"
# CUDA 13 has no kernels for anything before Turing.
_OLDEST_IN_CUDA_13 = 7.5
_AMD_DEVICES = Path("/sys/class/kfd/kfd/topology/nodes")
_NO_DRIVER = 9
_NVIDIA_VENDOR = "0x10de"
_CHECK_SECONDS = 600
# The libraries through which an app uses each framework.
_FRAMEWORKS = {
    "torch": "torch|transformers|sentence_transformers|lightning|pytorch_lightning|fastai|keras",
    "tensorflow": "tensorflow|keras",
    "jax": "jax|flax|keras",
}


def query(*fields: str) -> list[list[str]]:
    """Return a row for each GPU that nvidia-smi lists."""
    if not shutil.which("nvidia-smi"):
        return []
    command = ["nvidia-smi", f"--query-gpu={','.join(fields)}", "--format=csv,noheader,nounits"]
    try:
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    except subprocess.TimeoutExpired as error:
        raise RunError(str(error)) from None
    printed = (done.stdout + done.stderr).strip()
    if "No devices were found" in printed or (done.returncode == _NO_DRIVER and not _has_nvidia_card()):
        return []
    if done.returncode:
        raise RunError(f"nvidia-smi failed: {printed}")
    return [row for line in done.stdout.splitlines() if len(row := line.split(", ")) == len(fields)]


def usable() -> list[str]:
    """Return the names of those that this process may use."""
    names = visible()
    if names is None:
        # Without ROCm's tools, an AMD device is a laptop's graphics.
        has_rocm = shutil.which("rocm-smi") or shutil.which("amd-smi")
        return [row[0] for row in query("index")] or _indexes(_amd_gpus() if has_rocm else 0)
    return names


def visible() -> list[str] | None:
    """Return the GPUs that the environment allows, or None if it does not say."""
    names = next(filter(lambda each: each is not None, map(_listed, (_HIP, _CUDA))), None)
    of_rocm = _listed(_ROCR)
    # ROCm's own variable hides the others first, and the remaining ones are counted from 0.
    if of_rocm is not None and (names is None or (names == of_rocm and _is_rocm() and _amd_gpus())):
        return _indexes(len(of_rocm))
    return names


def showing(names: Iterable[str]) -> dict[str, str]:
    """Return the variables that show a process these alone. HIP reads CUDA's, unless its own is set."""
    return dict.fromkeys([_CUDA, *([_HIP] if _HIP in os.environ else [])], ",".join(names))


def counted(names: Collection[str]) -> str:
    return "1 GPU" if len(names) == 1 else f"{len(names)} GPUs"


def name_for_ray() -> None:
    """Name AMD's GPUs in HIP's variable alone. Ray refuses to start with ROCm's and without that."""
    if _is_rocm():
        os.environ[_HIP] = ",".join(usable())
        os.environ.pop(_CUDA, None)


def is_named(index: str, uuid: str, name: str) -> bool:
    """Tell whether a name from CUDA_VISIBLE_DEVICES means the GPU that nvidia-smi lists so."""
    return name == index or (name.startswith("GPU-") and uuid.startswith(name))


def are_exclusive(names: Collection[str]) -> bool:
    """Tell whether one of these GPUs admits one process alone. Through NVIDIA's MPS, many count as one."""
    if not names or Path(os.environ.get("CUDA_MPS_PIPE_DIRECTORY", "/tmp/nvidia-mps"), "control").exists():
        return False
    return any(is_named(index, uuid, name) for index, uuid in _exclusive() for name in names)


@functools.cache
def _exclusive() -> list[tuple[str, str]]:
    with suppress(RunError):
        rows = query("index", "uuid", "compute_mode")
        return [(index, uuid) for index, uuid, mode in rows if mode == "Exclusive_Process"]
    return []


def _is_rocm() -> bool:
    # Slurm may set ROCm's variable for NVIDIA's GPUs too.
    return _ROCR in os.environ and not shutil.which("nvidia-smi")


def _listed(variable: str) -> list[str] | None:
    if variable not in os.environ:
        return None
    return [name for name in map(str.strip, os.environ[variable].split(",")) if name not in ("", "-1")]


def _indexes(count: int) -> list[str]:
    return [str(index) for index in range(count)]


def _amd_gpus() -> int:
    count = 0
    for file in _AMD_DEVICES.glob("*/properties"):
        # That of another job's GPU cannot be read.
        with suppress(OSError):
            count += bool(re.search(r"(?m)^simd_count [1-9]", file.read_text()))
    return count


def check_frameworks(app: Path, gpu: str, way_out: str) -> list[str]:
    """Raise if none of the app's frameworks can use the GPU. Return a warning for each other that cannot."""
    sources = "\n".join(file.read_text(errors="replace") for file in files_in(app) if file.suffix == ".py")
    used = [
        name
        for name, libraries in _FRAMEWORKS.items()
        if re.search(rf"(?m)^\s*(from|import)\s([\w\s.]+,\s*)*({libraries})\b", sources)
        and util.find_spec(name)
    ]
    faults = [f"{name} cannot use GPU {gpu}: {cause}" for name in used if (cause := _fault(name, gpu))]
    if faults and len(faults) == len(used):
        raise RunError("\n".join([*faults, f"The app would train on the CPU. {_remedy()}, or {way_out}."]))
    return faults


def _remedy() -> str:
    # Older drivers do not know the field.
    with suppress(RunError, ValueError):
        for name, capability in query("name", "compute_cap"):
            if float(capability) < _OLDEST_IN_CUDA_13:
                return f"A {name} is too old for the newest builds. {OLD_GPU_HINT}"
    if _is_rocm() or (_amd_gpus() and not shutil.which("nvidia-smi")):
        return "On AMD's GPUs, depend on a build for ROCm, such as UV_TORCH_BACKEND=rocm6.4 chooses"
    driver = "".join(f" (this one is {row[0]})" for row in query("driver_version")[:1])
    return f"Depend on a build whose CUDA version the driver supports{driver}"


def _fault(framework: str, gpu: str) -> str:
    # In a process of its own, since one that has started CUDA cannot be forked.
    variables = {
        **BUS_ORDER,
        **os.environ,
        **showing([gpu]),
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    }
    command = [sys.executable, "-m", __name__, framework]
    try:
        done = subprocess.run(command, env=variables, capture_output=True, text=True, timeout=_CHECK_SECONDS)
    except subprocess.TimeoutExpired:
        return f"it did not answer in {_CHECK_SECONDS} s"
    return (done.stdout.strip() or f"it ended with code {done.returncode}") if done.returncode else ""


def _has_nvidia_card() -> bool:
    devices = Path("/sys/bus/pci/devices").glob("*/vendor")
    return any(file.read_text().strip() == _NVIDIA_VENDOR for file in devices)


def _compute_on_gpu(name: str) -> None:
    framework = import_module(name)
    if name == "torch":
        # A build can see a GPU and still have no kernel for it.
        (framework.zeros(1, device="cuda") + 1).item()
    elif not (framework.devices("gpu") if name == "jax" else framework.config.list_physical_devices("GPU")):
        raise RuntimeError("it lists no GPU")


if __name__ == "__main__":
    try:
        _compute_on_gpu(sys.argv[1])
    except Exception as error:
        from importlib import metadata

        installed = metadata.packages_distributions().get(sys.argv[1], [])[:1]
        release = "".join(f" ({each} {metadata.version(each)})" for each in installed)
        sys.stdout.write(str(error).strip().partition("\n")[0] + release)
        sys.exit(1)
