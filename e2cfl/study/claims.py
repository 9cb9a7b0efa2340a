"""Which run of a sweep has been taken, so that none is run twice."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Claim:
    folder: Path | None = None
    """That of the latest attempt, once it has begun."""
    has_ended: bool = False
    is_granted: bool = False
    """The caller must run it now. `folder` is then that of an attempt which was cut short."""


class Claims:
    """Those of one process. Two methods that come to the same settings share a run."""

    def __init__(self) -> None:
        self._claims: dict[str, Claim] = {}

    def ask_for(self, key: str) -> Claim:
        if key in self._claims:
            return self._claims[key]
        self._claims[key] = Claim()
        return Claim(is_granted=True)

    def began(self, key: str, folder: Path) -> None:
        self._claims[key] = Claim(folder)

    def release(self, key: str, folder: Path | None = None) -> None:
        """Give it up unfinished."""
        del self._claims[key]

    def ended(self, key: str, folder: Path) -> None:
        self._claims[key] = Claim(folder, has_ended=True)
