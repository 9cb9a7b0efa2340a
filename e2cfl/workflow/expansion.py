"""The interface for an entry's key that stands for plays which e2cfl writes itself."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from e2cfl.scenario.workflow import Entry, Phase, Task
from e2cfl.workflow.groupings import ResolvedEntry
from e2cfl.workflow.members import Member

ROLE = "e2cfl_role"
"""The variable in which a task that e2cfl writes has its `Role`."""
Role = Literal["hidden", "step", "follow", "close", "carry-on", "verdict"]
"""Of a task that succeeds, the screen shows nothing; for `step` a line, and for `follow` what it prints.

`follow` and `close` watch work that outlasts their connection. The last two let finalize try every task.
"""

WARNING, DETAIL = "warning: ", "INFO :"
"""A generated task's lines that begin so are shown as warnings, or only with --verbose."""


@dataclass(frozen=True)
class GeneratedPlay:
    name: str
    line: int
    """Of the key that it stands for."""
    on_all_members: bool
    """Otherwise it runs on the entry's own hosts alone."""
    variables: dict[str, Any]
    tasks: Sequence[Task]


@dataclass(frozen=True)
class Connection:
    source: Member
    target: Member
    address: str
    port: int


@dataclass(frozen=True, kw_only=True)
class Expansion:
    entry: Entry
    group: str
    """The name of its members' group in the inventory."""
    members: list[Member]
    connections: list[Connection]
    """Those that its plays are sure to need."""
    plays: Callable[[Phase], list[GeneratedPlay]]


def with_role(task: Task, role: Role) -> Task:
    return task | {"vars": task.get("vars", {}) | {ROLE: role}}


Expand = Callable[[Sequence[ResolvedEntry]], Sequence[Expansion]]
