"""Waiting on many hosts or API calls at once."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor, wait
from typing import TypeVar

from e2cfl.errors import E2cflError
from e2cfl.system import interrupts

Item = TypeVar("Item")
Result = TypeVar("Result")

_worker = threading.local()


class Abandoned(BaseException):
    """Ends a worker whose result nobody wants any more."""


def pause(seconds: float) -> None:
    """Sleep between two polls. In a worker of `in_parallel`, give up once the whole call has."""
    if getattr(_worker, "abandoned", threading.Event()).wait(seconds):
        raise Abandoned


def in_parallel(work: Callable[[Item], Result], items: Iterable[Item], most: int = 32) -> list[Result]:
    """Return `work` of each item, in order. No worker is left running, so no rollback races with one."""
    abandoned: threading.Event = threading.Event()
    failures: list[Exception] = []

    def attempt(item: Item) -> Result:
        _worker.abandoned = abandoned
        pause(0)
        try:
            return work(item)
        except Exception as error:
            failures.append(error)
            abandoned.set()
            raise

    # Ctrl-C may end the wait, but never the starting or the joining of workers.
    as_before = interrupts.as_now()
    with interrupts.deferred(), ThreadPoolExecutor(most) as pool:
        try:
            futures = [pool.submit(attempt, item) for item in items]
            with as_before:
                while wait(futures, timeout=0.2).not_done:
                    pause(0)
        finally:
            abandoned.set()
    if failures:
        raise failures[0]
    return [future.result() for future in futures]


def try_each(
    work: Callable[[Item], object], items: Iterable[Item], most: int = 32
) -> list[tuple[Item, E2cflError]]:
    """Call `work` for every item, whatever happens to the others, and return the failures."""

    def attempt(item: Item) -> tuple[Item, E2cflError] | None:
        try:
            work(item)
        except E2cflError as error:
            return item, error
        except OSError as error:
            return item, E2cflError(str(error))
        return None

    return list(filter(None, in_parallel(attempt, items, most)))
