"""What a host has for an app's environment. It runs under the host's own Python.

`python3 -m e2cfl_runtime.common.installing.host_survey QUESTION` prints the answer. Both are JSON.
"""

from __future__ import annotations

import hashlib
import json
import os
import platform
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..errors import RunError
from ..files import say
from .pip_settings import uv_variables

CACHE_VARIABLE = "E2CFL_HOST_CACHE"
"""A provider sets it on hosts that share a folder."""

DONE = "e2cfl.json"
"""Marks a folder of the cache as complete."""

# A CUDA build of PyTorch takes about 7 GB, and a study may try a few.
_AMPLE_BYTES = 30 * 10**9
_PLACES = ("/var/tmp", "/tmp")
_REACH_SECONDS = 8
_MANAGED_PYTHONS = (".pyenv/versions/{}.*/bin", ".local/share/uv/python/cpython-{}.*/bin")


def survey(question: dict[str, Any]) -> dict[str, Any]:
    os.environ.update(question["environment"])
    cache = choose_cache(question["folder"])
    found = {version: find_python(version, cache) for version in question["pythons"]}
    pythons = {version: path for version, path in found.items() if path}
    environments = [
        f"{version} {done.parent.name.partition('-')[0]}"
        for version, path in pythons.items()
        for done in cache.glob(f"environments/*-{python_identity(path)}/{DONE}")
    ]
    return {
        "cache": str(cache),
        "machine": platform.machine(),
        "glibc": glibc_version(),
        "pythons": pythons,
        "environments": environments,
        # Asking an index takes seconds where there is no way to it.
        "reached": [] if question["enough"] in environments else _readable(question["urls"]),
        "stored": [
            str(file.relative_to(cache)) for each in ("files", "tools") for file in cache.glob(f"{each}/*/*")
        ],
    }


def glibc_version() -> str | None:
    with suppress(OSError, ValueError, IndexError):
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").split()[1]
    return None


def choose_cache(named: str | None) -> Path:
    """Return a folder for environments: the one in use, else the first with ample room, else the roomiest."""
    named = named or os.environ.get(CACHE_VARIABLE)
    if named:
        chosen = Path(named)
    else:
        name = f"e2cfl-cache-{os.getuid()}"
        # The home folder comes last: it is often shared, with a quota that statvfs does not show.
        folders = [Path(each, name) for each in _PLACES if _is_usable(Path(each))]
        folders = folders or [Path.home() / ".cache/e2cfl"]
        chosen = max(folders, key=_preference) if len(folders) > 1 else folders[0]
    chosen.mkdir(mode=0o700, parents=True, exist_ok=True)
    if chosen.stat().st_uid != os.geteuid():
        raise RunError(f"{chosen} belongs to another user: set another with `folder`")
    return chosen


def _preference(folder: Path) -> tuple[bool, int]:
    free = _free_bytes(folder.parent)
    return folder.exists() and free > _AMPLE_BYTES // 3, min(free, _AMPLE_BYTES)


def _free_bytes(folder: Path) -> int:
    return shutil.disk_usage(folder).free


def _is_usable(folder: Path) -> bool:
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    is_memory = any(fields[1] == str(folder) and fields[2] == "tmpfs" for fields in mounts)
    return os.access(folder, os.W_OK) and not is_memory and not os.statvfs(folder).f_flag & os.ST_NOEXEC


def python_identity(path: str) -> str:
    """Tell Pythons at one path apart: an upgrade replaces one, and a cache may serve several systems."""
    return hashlib.sha256(f"{path} {Path(path).stat().st_size} {platform.machine()}".encode()).hexdigest()[:8]


def find_python(version: str, cache: Path) -> str | None:
    """Return the path of a working CPython of a version such as 3.11."""
    folders = [
        *os.get_exec_path(),
        *(str(at) for each in _MANAGED_PYTHONS for at in Path.home().glob(each.format(version))),
    ]
    folders += [f"{done.parent}/bin" for done in sorted(cache.glob(f"pythons/python-{version}-*/{DONE}"))]
    program = (
        "import sys, ssl; print(sys.implementation.name, '%d.%d' % sys.version_info[:2], sys.executable)"
    )
    for folder in folders:
        with suppress(OSError, subprocess.SubprocessError):
            command = [f"{folder}/python{version}", "-I", "-S", "-c", program]
            printed = subprocess.run(command, capture_output=True, text=True, check=True, timeout=60).stdout
            if printed.startswith(f"cpython {version} "):
                return str(Path(printed.strip().split(" ", 2)[2]).resolve())
    return None


def _readable(urls: list[str]) -> list[str]:
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(8) as threads:
        return [url for url, is_read in zip(urls, threads.map(_can_read, urls)) if is_read]


def _can_read(url: str) -> bool:
    # A host that has its environment needs none of these imports, which take most of its time here.
    from http.client import HTTPException
    from urllib import request

    if url.startswith("file:"):
        return os.access(request.url2pathname(url[len("file://") :]), os.R_OK)
    try:
        with open_url(url, "HEAD", _REACH_SECONDS):
            return True
    except (OSError, ValueError, HTTPException):
        return False


def open_url(url: str, method: str, seconds: float) -> Any:
    """Open it through the proxy and with the certificates that uv will use."""
    import ssl
    from urllib import request

    os.environ.update(uv_variables(dict(os.environ)))
    https = request.HTTPSHandler(context=ssl.create_default_context())
    return request.build_opener(https).open(request.Request(url, method=method), timeout=seconds)


if __name__ == "__main__":
    try:
        say(json.dumps(survey(json.loads(sys.argv[1]))))
    except (RunError, OSError) as error:
        sys.exit(str(error))
