"""Which files of a folder belong to an app, and which names belong to e2cfl in a results folder."""

import os
from collections.abc import Iterator
from pathlib import Path

SECRETS = "secrets.json"
"""On a host, beside the app's folder: the values of its secrets."""

RESERVED_NAMES = {
    *("ansible", "comparison-files", "comparison.html", "flower", "inputs", "layers_services-validate.yaml"),
    *("logs", "manifest.json", "metrics.jsonl", "monitoring-data", "network-validate", "recovered"),
    *("report-files", "report.html", "console.log", "ro-crate-metadata.json"),
}
"""An app's output must not replace these."""

_LEFT_OUT = {".git", "__pycache__", ".e2c_env", ".cache", ".mypy_cache", ".ruff_cache", ".pytest_cache"}
# A folder with one of these is an environment, or the results of a run.
_MARKERS = (
    "pyvenv.cfg",
    "conda-meta",
    "logs/ansible.log",
    "layers_services-validate.yaml",
    "flower/order.json",
    "logs/simulation.log",
    "e2cfl-sweep.json",
)


def files_in(root: Path, with_empty_folders: bool = False) -> Iterator[Path]:
    """Yield the files in a fixed order, following links."""
    for parent, folders, names in os.walk(root, followlinks=True):
        here = Path(parent)
        folders[:] = sorted(name for name in folders if is_wanted(here / name))
        files = [here / name for name in sorted(names) if name not in _LEFT_OUT and (here / name).is_file()]
        yield from files or [here] * (with_empty_folders and not folders)


def is_wanted(folder: Path) -> bool:
    loops = folder.is_symlink() and any(above.samefile(folder) for above in folder.parents)
    return not (loops or folder.name in _LEFT_OUT or any((folder / name).exists() for name in _MARKERS))
