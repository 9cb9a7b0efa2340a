"""Saves and restores all of a run but its strategies' own parts: rounds, generators and clients."""

import pickle
import zipfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Protocol

from ..common.app.seeds import generator_states, restore_generators
from ..common.formats import checkpoint_file
from .pickling import pickled
from .recorder import Recorder

NEVER_RESUMED = (
    "--resume: the app never reached the strategy that the checkpoint is of.\n"
    "It must wrap the same strategies with `checkpointed`, and run at least as many rounds as before."
)
_GENERATORS, _CLIENTS = "generators.pickle", "clients.pickle"


class ClientStates(Protocol):
    def dump(self, stream: IO[bytes]) -> None: ...
    def load(self, stream: IO[bytes]) -> None: ...


@dataclass
class CheckpointStore:
    file: Path
    resumed_from: Path | None
    clients: int
    turns: Counter[int]
    """The number of messages that each partition has been sent, on which its seed depends."""
    states: ClientStates | None = None
    is_pending: bool = field(init=False)
    """There is a checkpoint to go on from, and it has not been reached."""
    _strategies: list[bytes] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.is_pending = self.resumed_from is not None
        self._earlier = checkpoint_file.read_index(self.resumed_from) if self.resumed_from else {}

    def add_strategy(self) -> tuple[int, Any]:
        """Return the number of a run's next strategy, and what it saved in the earlier run."""
        number, saved = len(self._strategies), b""
        if self.resumed_from and number < self._earlier["strategies"]:
            with zipfile.ZipFile(self.resumed_from) as archive:
                saved = archive.read(f"strategy-{number}.pickle")
        self._strategies.append(saved)
        return number, pickle.loads(saved) if saved else None

    def save(self, recorder: Recorder, number: int, server_round: int, saved: Any) -> None:
        self._strategies[number] = pickled(saved)
        index = {"round": server_round, "clients": self.clients, "turns": dict(self.turns)}
        index |= {"strategies": len(self._strategies), "latest": number, "rounds": recorder.lines_so_far()}
        with checkpoint_file.writing(self.file, index) as archive:
            for each, content in enumerate(self._strategies):
                archive.writestr(f"strategy-{each}.pickle", content)
            archive.writestr(_GENERATORS, pickle.dumps(generator_states()))
            if self.states:
                with archive.open(_CLIENTS, "w", force_zip64=True) as stream:
                    self.states.dump(stream)

    def restore(self, recorder: Recorder, number: int) -> None:
        """Restore the run, if it is this strategy that wrote the checkpoint."""
        if not (self.resumed_from and self.is_pending and number == self._earlier["latest"]):
            return
        self.is_pending = False
        with zipfile.ZipFile(self.resumed_from) as archive:
            restore_generators(pickle.loads(archive.read(_GENERATORS)))
            has_states = bool(self.states) and _CLIENTS in archive.namelist()
            if self.states and has_states:
                with archive.open(_CLIENTS) as stream:
                    self.states.load(stream)
        for partition, count in self._earlier["turns"].items():
            self.turns[partition] = count
        note = "" if has_states else "; each client's Context.state starts empty"
        recorder.restore(self._earlier["rounds"], f"Resuming after round {self._earlier['round']}{note}")
