"""Clients' failures: telling each cause once, and deciding when they end the run."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from ..common.tracebacks import cause_of, in_one_line
from ..protocol import Quorum
from .round import ClientError, Round
from .values import KINDS

_MOST_CAUSES = 5


class Failures:
    def __init__(self, quorum: Quorum, nodes: Callable[[], Iterable[int]]) -> None:
        self._quorum, self._nodes = 1 if quorum is None else quorum, nodes
        self._judges_errors = quorum is None
        self._causes: set[str] = set()
        self._latest: dict[int, bool] = {}
        self._ever_answered: dict[str, bool] = {}
        self._real_errors: dict[str, str] = {}
        self.count = 0
        self.first_error = ""

    def new_causes(self, ended: Round) -> Iterator[str]:
        """Yield a warning for each cause that no earlier round had."""
        errors = [error for stage in ended.stages.values() for error in stage.errors]
        errors.sort(key=lambda error: getattr(error, "client", None) or 0)
        self.count += len(errors)
        # A thousand clients often fail alike, each with its own number in the text.
        keys = [re.sub(r"0x[0-9a-f]+|\d+", "0", cause_of(error)) for error in errors]
        for key, count in Counter(keys).items():
            if key not in self._causes and len(self._causes) < _MOST_CAUSES:
                self._causes.add(key)
                error, times = errors[keys.index(key)], "1 client" if count == 1 else f"{count} clients"
                client = getattr(error, "client", None)
                which = "" if client is None else f" ({'first ' * (count > 1)}client {client})"
                yield f"{times} failed in round {ended.number}{which}: {in_one_line(error)}"

    def quorum_failure(self, current: Round, kind: str) -> str | None:
        stage = current.stages[kind]
        if not stage.answered or not current.has_waited:
            return None
        asked, answered = len(stage.answered), sum(stage.answered.values())
        self._ever_answered[kind] = self._ever_answered.get(kind) or bool(answered)
        self._latest |= stage.answered
        self.first_error = self.first_error or next(iter(stage.errors), "")
        if stage.failed:
            self._real_errors.setdefault(kind, stage.errors[0])
        needed = asked if self._quorum == "all" else min(int(self._quorum), asked)
        if answered >= needed:
            return None
        # An app that asks one client a round can go on to another, while there is one that works.
        if asked == self._quorum == 1 and any(self._latest.get(node, True) for node in self._nodes()):
            return None
        hint = (
            " To let a round go without replies, set `quorum` to 0."
            if self._judges_errors and not stage.failed
            else ""
        )
        return (
            f"Round {current.number}, {kind}: {answered} of {asked} clients answered, "
            f"and the quorum is {needed}.{hint}{example(stage.errors)}"
        )

    def final_failure(self, lines: Sequence[dict[str, Any]]) -> str | None:
        for kind, has_answer in self._ever_answered.items():
            if self._quorum and not has_answer:
                return f"No client answered a {kind} message in any round.{example([self.first_error])}"
        for kind in KINDS if self._judges_errors else ():
            stages = [line[kind] for line in lines if kind in line]
            failed, answered = (sum(each.get(key, 0) for each in stages) for key in ("failed", "answered"))
            if failed > answered:
                return (
                    f"Most {kind} replies were errors: {failed:,} of {failed + answered:,}. "
                    f"If that is meant, set a `quorum`.{example([self._real_errors.get(kind, '')])}"
                )
        return None


def example(errors: list[str]) -> str:
    if not (error := next(iter(errors), "")):
        return ""
    if isinstance(error, ClientError) and error.client is not None:
        return f"\nThe error of client {error.client} in round {error.round}:\n{error.strip()}"
    return f"\nA client's error:\n{error.strip()}"
