"""A sweep's folder that several jobs work in at once, on a file system that may have no locks.

Whoever first makes a claim's file has the run. If that job ends first, the next file can be made.
"""

import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from e2cfl.errors import E2cflError
from e2cfl.runtime.common.files import read
from e2cfl.study.claims import Claim, Claims
from e2cfl.study.folder import SweepFolder
from e2cfl.system.files import write_atomically

_TURN_SECONDS = 600


@dataclass
class SharedClaims(Claims):
    folder: Path
    job: str
    worker: str
    is_gone: Callable[[str], bool]

    def __post_init__(self) -> None:
        self._own: dict[str, Path] = {}
        self.folder.mkdir(parents=True, exist_ok=True)

    def ask_for(self, key: str) -> Claim:
        number, latest = 0, None
        while True:
            file = self.folder / f"{key}.{number}"
            if not (claim := read(file)):
                if self._make(file):
                    self._own[key] = file
                    return Claim(latest, is_granted=True)
                continue
            latest = Path(claim["folder"]) if claim.get("folder") else latest
            if claim.get("has_ended"):
                return Claim(latest, has_ended=True)
            if not (claim.get("is_released") or self.is_gone(claim["job"])):
                return Claim(latest)
            # Its job may have ended the run just before its own end.
            if read(file) == claim:
                number += 1

    def began(self, key: str, folder: Path) -> None:
        self._write(key, folder=str(folder))

    def ended(self, key: str, folder: Path) -> None:
        self._write(key, folder=str(folder), has_ended=True)

    def release(self, key: str, folder: Path | None = None) -> None:
        self._write(key, folder=folder and str(folder), is_released=True)

    def _write(self, key: str, **values: Any) -> None:
        write_atomically(self._own[key], json.dumps({"format": 1, "job": self.job} | values))

    def _make(self, file: Path) -> bool:
        """A link is made whole or not at all, on NFS too."""
        draft = file.with_name(f".{self.worker}")
        write_atomically(draft, json.dumps({"format": 1, "job": self.job}))
        try:
            os.link(draft, file)
        except FileExistsError:
            return False
        return True


class SharedSweepFolder(SweepFolder):
    """Each worker keeps a view of its own. The one that finds all done writes the index itself."""

    is_shared = True

    def __init__(self, path: Path, claims: SharedClaims, view: Path, since: datetime) -> None:
        super().__init__(path)
        self.since = since
        self.claims, self._shared, self._final, self.index_file = claims, claims, self.index_file, view
        view.parent.mkdir(parents=True, exist_ok=True)

    @contextmanager
    def locked(self) -> Iterator[None]:
        self.read()
        yield

    def may_conclude(self) -> bool:
        if self.index.left or not self.claims.ask_for("conclusion").is_granted:
            return False
        self.index_file = self._final
        return True

    @contextmanager
    def drawing(self, key: str) -> Iterator[list[dict[str, Any]]]:
        deadline, file = time.monotonic() + _TURN_SECONDS, self._shared.folder / f"draws-{key}.json"
        while not self.claims.ask_for(f"drawing-{key}").is_granted:
            if time.monotonic() > deadline:
                raise E2cflError("another job has not finished drawing a setting")
            time.sleep(0.2)
        try:
            draws = self.index.searches.setdefault(key, [])
            draws[:] = read(file).get("draws", draws)
            yield draws
            write_atomically(file, json.dumps({"format": 1, "draws": draws}))
        finally:
            self.claims.release(f"drawing-{key}")
