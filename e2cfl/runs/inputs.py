"""The files that a run starts from: their hashes, and the copies that its results keep."""

import json
import os
import shlex
import subprocess
import time
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from e2cfl.results.manifest import GitState, Input
from e2cfl.results.names import MANIFEST, is_results_folder
from e2cfl.runtime.common.app.contents import is_wanted
from e2cfl.scenario.load import Scenario
from e2cfl.system.cache import cache_folder
from e2cfl.system.credentials import files_with_credentials, is_source
from e2cfl.system.files import digest, file_digest, private_folder, stamp_of, walk_files, write_atomically
from e2cfl.system.masking import current_secrets

LARGEST_COPY_BYTES, ALL_COPIES_BYTES = 5 * 10**6, 50 * 10**6
_GIT_SECONDS = 10
# A file that was written this recently could be written again with no change in its dates.
_SETTLED_SECONDS = 0.1

Root = Literal["scenario", "artifacts"]


@dataclass
class InputFile:
    entry: Input
    file: Path
    size: int
    stamp: str
    kept: bytes | None = None
    is_private: bool = False


def read_inputs(
    scenario: Scenario | None, artifacts_dir: Path, withheld: Container[Path] = ()
) -> list[InputFile]:
    """Hash every file, and read those that are small and not private: the code first, and then by size."""
    roots: dict[Root, Path] = {"scenario": scenario.folder} if scenario else {}
    roots["artifacts"] = artifacts_dir
    known: dict[str, str | None] = {}
    # The stored hashes only save time, so a cache that is damaged or closed to us is no error.
    with suppress(OSError, ValueError):
        known = json.loads(_hash_store(roots).read_bytes())
    settled: dict[str, str | None] = {}
    inputs = []
    for name, root in roots.items():
        for file in walk_files(root, lambda each: each != artifacts_dir and holds_inputs(each), True):
            path = os.fsencode(file.relative_to(root)).decode(errors="backslashreplace")
            with suppress(FileNotFoundError):
                status, stamp = file.stat(), stamp_of(file)
                is_settled = status.st_ctime < time.time() - _SETTLED_SECONDS
                sha256 = known.get(stamp) or file_hash(file)
                settled |= {stamp: sha256} if is_settled and status.st_size > LARGEST_COPY_BYTES else {}
                inputs.append(
                    InputFile(Input(root=name, path=path, sha256=sha256), file, status.st_size, stamp)
                )
    if settled != known:
        with suppress(OSError):
            write_atomically(_hash_store(roots), json.dumps(settled))
    own, room = (
        {root.document.file for root in scenario.roots.values()} if scenario else set(),
        ALL_COPIES_BYTES,
    )
    # People publish results folders. What is kept of these is masked as it is written.
    private = {
        file
        for name, root in roots.items()
        for file in files_with_credentials(root, (each.file for each in inputs if each.entry.root == name))
    }
    for each in sorted(inputs, key=lambda each: (each.file.suffix != ".py", each.size)):
        entry, is_small = each.entry, each.size <= min(LARGEST_COPY_BYTES, room)
        entry.is_private = each.file in private
        each.is_private = entry.is_private or each.file in withheld
        is_kept = each.file not in withheld and (not entry.is_private or is_source(each.file))
        if entry.sha256 and "\\" not in entry.path and is_small and is_kept:
            kept_as = each.file.name if each.file in own else f"{entry.root}/{entry.path}"
            entry.copied_to, each.kept, room = f"inputs/{kept_as}", each.file.read_bytes(), room - each.size
    return sorted(inputs, key=lambda each: (each.entry.root != "scenario", each.entry.path))


def _hash_store(roots: dict[Root, Path]) -> Path:
    return private_folder(cache_folder() / "hashes-1") / f"{digest(roots)}.json"


def keep_inputs(inputs: list[InputFile], scenario: Scenario | None, results_dir: Path) -> None:
    secrets = current_secrets()
    for each in inputs:
        if each.entry.copied_to and each.kept is not None:
            (copy := results_dir / each.entry.copied_to).parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(secrets.mask_bytes(each.kept))
            copy.chmod(0o755 if os.access(each.file, os.X_OK) else 0o644)
    if scenario and scenario.variables:
        lines = [f"{name}={shlex.quote(value)}\n" for name, value in scenario.variables.items()]
        (results_dir / "inputs" / "e2c_env").write_text(secrets.mask_result("".join(lines)), encoding="utf-8")


def git_state(folder: Path) -> GitState | None:
    """Return the commit of the repository that holds the folder. Dirty means that the folder differs."""

    def git(*arguments: str) -> str:
        command = ["git", "--no-optional-locks", "-C", str(folder), *arguments]
        done = subprocess.run(command, capture_output=True, check=True, timeout=_GIT_SECONDS)
        return os.fsdecode(done.stdout)

    with suppress(OSError, subprocess.SubprocessError):
        top, commit = git("rev-parse", "--show-toplevel", "HEAD").splitlines()
        lines = git("status", "--porcelain", "-z", "--no-renames", "--", ".").split("\0")
        changed = [Path(top, line[3:]) for line in lines if line]
        return GitState(commit=commit, dirty=any(each.is_file() or holds_inputs(each) for each in changed))
    return None


def file_hash(file: Path) -> str | None:
    with suppress(OSError):
        return file_digest(file)
    return None


def holds_inputs(folder: Path) -> bool:
    try:
        return is_wanted(folder) and not (is_results_folder(folder) and (folder / MANIFEST).exists())
    except OSError:
        return False
