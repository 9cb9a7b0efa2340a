"""The GPUs that a process may use, and whether the app's framework sees them.

`python -m e2cfl_runtime.common.host.gpus FRAMEWORK` fails unless that framework can compute on one.
"""

import os
import re
import shutil
import subprocess
import sys
from importlib import import_module, util
from pathlib import Path

from ..app.contents import files_in
from ..errors import RunError

# By default CUDA numbers the fastest GPU first, and nvidia-smi goes by the bus.
BUS_ORDER = {"CUDA_DEVICE_ORDER": "PCI_BUS_ID"}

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
    return [row[0] for row in query("index")] if names is None else names


def visible() -> list[str] | None:
    """Return the GPUs that CUDA_VISIBLE_DEVICES allows, or None if it is not set."""
    names = os.environ.get("CUDA_VISIBLE_DEVICES")
    return (
        None
        if names is None
        else [name for name in map(str.strip, names.split(",")) if name not in ("", "-1")]
    )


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
        driver = "".join(f" (this one is {row[0]})" for row in query("driver_version")[:1])
        raise RunError(
            "\n".join(faults) + "\nThe app would train on the CPU. Depend on a build whose CUDA version "
            f"the driver supports{driver}, or {way_out}."
        )
    return faults


def _fault(framework: str, gpu: str) -> str:
    # In a process of its own, since one that has started CUDA cannot be forked.
    variables = {
        **BUS_ORDER,
        **os.environ,
        "CUDA_VISIBLE_DEVICES": gpu,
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
