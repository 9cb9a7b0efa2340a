"""The folder for what e2cfl downloads and installs. It may be deleted between runs."""

import os
from pathlib import Path

import platformdirs

from e2cfl.system.files import private_folder


def cache_folder() -> Path:
    named = os.environ.get("E2C_CACHE_DIR") or platformdirs.user_cache_dir("e2cfl")
    return private_folder(Path(named).expanduser().absolute()).resolve()
