"""Saves and restores all of a run but its strategies' own parts: rounds, generators and clients.

A save adds what has changed to the file. Once the additions outweigh the whole, it writes the whole again.
"""

import hashlib
import itertools
import os
import pickle
import pickletools
import re
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..common.app.seeds import generator_states, restore_generators
from ..common.errors import RunError
from ..common.formats import checkpoint_file
from ..common.formats.checkpoint_file import CLIENT_STATES
from .client_states import States
from .pickling import pickled
from .recorder import Recorder

NEVER_RESUMED = (
    "--resume: the app never reached the strategy that the checkpoint is of.\n"
    "It must wrap the same strategies with `checkpointed`, and run at least as many rounds as before."
)
_STATES_LOST = (
    "--resume: the clients keep a Context.state, which release 0.1 did not save on hosts.\n"
    "Run it from the start."
)
_EARLIER_ERROR = "an error that is in the results of the run that was resumed"
_URL_OR_KEY = re.compile(r"://\S*[@?]|\b(?=[\w-]*\d)[\w-]{20,}")
_SHORTEST_SECRET = 8
_FLOWERS_NODE_IDS = range(2**48, 2**64)

Metrics = dict[tuple[str, int], Any]
"""What each of a strategy's methods gave in each round."""


@dataclass
class _Written:
    """What the file holds already."""

    whole_bytes: int = 0
    rounds: int = 0
    turns: dict[int, int] = field(default_factory=dict)
    metrics: Counter[int] = field(default_factory=Counter)
    digests: dict[str, bytes] = field(default_factory=dict)


@dataclass
class CheckpointStore:
    file: Path
    resumed_from: Path | None
    clients: int
    turns: Counter[int]
    """The number of messages that each partition has been sent, on which its seed depends."""
    states: States
    uncounted: Callable[[], AbstractContextManager[object]] = nullcontext
    """Makes a block that takes no virtual time."""
    is_pending: bool = field(init=False)
    """There is a checkpoint to go on from, and it has not been reached."""

    def __post_init__(self) -> None:
        self.is_pending = self.resumed_from is not None
        self._earlier = checkpoint_file.read_index(self.resumed_from) if self.resumed_from else {}
        self._strategies: list[bytes] = []
        self._metrics: list[Metrics] = []
        self._written, self._last_added = _Written(), 0
        self.lacks: dict[str, None] = {}
        """What the run cannot save, in words."""

    def add_strategy(self) -> tuple[int, Any, Metrics]:
        """Return the number of a run's next strategy, what it saved in the earlier run, and its metrics."""
        number, content, metrics = len(self._strategies), b"", Metrics()
        self.states.are_saved = True
        for archive in checkpoint_file.archives(self.resumed_from) if self.resumed_from else ():
            if f"strategy-{number}.pickle" in archive.namelist():
                content = archive.read(f"strategy-{number}.pickle")
            if f"metrics-{number}.pickle" in archive.namelist():
                metrics |= pickle.loads(archive.read(f"metrics-{number}.pickle"))
        if content and not self._earlier["has_states"]:
            _refuse_flowers_node_ids(content)
        saved = pickle.loads(content) if content else None
        # Format 1 has them there.
        metrics |= vars(saved).pop("metrics", {}) if saved else {}
        self._strategies.append(content)
        self._metrics.append(metrics)
        return number, saved, metrics

    def save(self, recorder: Recorder, number: int, server_round: int, saved: Any) -> None:
        self._strategies[number] = pickled(saved)
        size = self.file.stat().st_size if self._written.whole_bytes else 0
        appends = size + self._last_added < 2 * self._written.whole_bytes
        written = self._written = self._written if appends else _Written()
        turns, rounds = dict(self.turns), [*map(_without_secrets, recorder.lines_since(written.rounds))]
        index = {"round": server_round, "clients": self.clients, "lacks": list(self.lacks)}
        index |= {"strategies": len(self._strategies), "latest": number}
        index |= {"earlier_rounds": written.rounds, "rounds": rounds}
        index["turns"] = dict(turns.items() - written.turns.items())
        parts = {f"strategy-{each}.pickle": content for each, content in enumerate(self._strategies)}
        parts |= {f"generator-{name}.pickle": pickle.dumps(each) for name, each in generator_states().items()}
        with checkpoint_file.writing(self.file, index, appends) as archive:
            for name, content in parts.items():
                if written.digests.get(name) != (digest := hashlib.sha256(content).digest()):
                    archive.writestr(name, content)
                    written.digests[name] = digest
            for each, metrics in enumerate(self._metrics):
                if new := dict(itertools.islice(metrics.items(), written.metrics[each], None)):
                    archive.writestr(f"metrics-{each}.pickle", pickled(new))
                    written.metrics[each] = len(metrics)
            with archive.open(CLIENT_STATES, "w", force_zip64=True) as stream:
                self.states.dump(stream, only_changed=appends)
        # The last round is still open.
        written.rounds, written.turns = written.rounds + max(len(rounds) - 1, 0), turns
        if appends:
            self._last_added = self.file.stat().st_size - size
        else:
            written.whole_bytes, self._last_added = self.file.stat().st_size, 0

    def restore(self, recorder: Recorder, number: int) -> None:
        """Restore the run, if it is this strategy that wrote the checkpoint."""
        if not (self.resumed_from and self.is_pending and number == self._earlier["latest"]):
            return
        self.is_pending, generators = False, dict[str, Any]()
        for archive in checkpoint_file.archives(self.resumed_from):
            for name in archive.namelist():
                if name == "generators.pickle":
                    generators |= pickle.loads(archive.read(name))
                elif name.startswith("generator-"):
                    generators[Path(name).stem.removeprefix("generator-")] = pickle.loads(archive.read(name))
                elif name == CLIENT_STATES:
                    with archive.open(name) as stream:
                        self.states.load(stream)
        restore_generators(generators)
        if not self._earlier["has_states"]:
            self.states.lost = {*self._earlier["turns"]}
            self.states.on_loss = lambda: recorder.fail(_STATES_LOST)
        for partition, count in self._earlier["turns"].items():
            self.turns[partition] = count
        recorder.restore(self._earlier["rounds"], f"Resuming after round {self._earlier['round']}")


def _without_secrets(line: dict[str, Any]) -> dict[str, Any]:
    """Leave out the errors that may quote one, since a checkpoint cannot be masked."""
    errors = [_EARLIER_ERROR if _may_quote_a_secret(each) else each for each in line["errors"]]
    return line | {"errors": errors}


def _may_quote_a_secret(error: str) -> bool:
    said = "\n".join(line for line in error.splitlines() if not line.startswith("  File "))
    values = (each for each in os.environ.values() if len(each) >= _SHORTEST_SECRET and each[0] != "/")
    return bool(_URL_OR_KEY.search(said)) or any(each in said for each in values)


def _refuse_flowers_node_ids(strategy: bytes) -> None:
    """On hosts, release 0.1 gave apps the ids that Flower draws, which no client has any more."""
    for _, value, _ in pickletools.genops(strategy):
        is_number = type(value) is int or (isinstance(value, str) and value.isdecimal() and len(value) < 21)
        if is_number and int(value) in _FLOWERS_NODE_IDS:  # type: ignore[arg-type]
            raise RunError(
                "--resume: this checkpoint of release 0.1 knows the clients by ids that are gone.\n"
                "Run it from the start."
            )
