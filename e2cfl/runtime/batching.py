"""What a ClientApp imports so that a simulation can train many of its clients in one operation."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Task = TypeVar("Task")
Result = TypeVar("Result")


@dataclass(frozen=True, kw_only=True, eq=False)
class Batched(Generic[Task, Result]):
    """A function that each client calls with its own task. Make it once, when the module is imported."""

    alone: Callable[[Task], Result]
    together: Callable[[Sequence[Task]], Iterable[Result]]
    """Returns what `alone` would for each task, in their order. It changes none of them."""
    kind: Callable[[Task], Hashable] = lambda _task: None
    """Only tasks of one kind go together."""
    work: Callable[[Task], float] = lambda _task: 1.0
    """A number that grows in step with the time that `alone` takes, such as the examples."""
    always: bool = False
    """Go on using `together` even if it is no faster."""

    def __call__(self, task: Task) -> Result:
        if handler:
            result: Result = handler(self, task)
            return result
        return self.alone(task)


handler: Callable[[Batched[Any, Any], Any], Any] | None = None
"""Set by a simulation's worker. Anywhere else a client is alone in its process."""
