"""The hosts that simulations run on: got, watched and freed as a deployment's are."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from e2cfl.backends.hosts.early_end import early_end_of
from e2cfl.backends.hosts.watchdog import needs_watchdog, start_watchdog
from e2cfl.backends.rental import Rental
from e2cfl.deployment.journal import Journal
from e2cfl.deployment.plan import Plan, make_plan
from e2cfl.deployment.provision import provision
from e2cfl.deployment.ssh import Ssh, Unreachable
from e2cfl.deployment.teardown import destroy
from e2cfl.errors import E2cflError
from e2cfl.progress import Progress
from e2cfl.scenario.load import draft_scenario
from e2cfl.system import interrupts

# A sweep whose trials all fail must not ask the scheduler about each.
_ASK_SECONDS = 30


def plan_of_hosts(folder: Path, progress: Progress) -> Plan:
    """Read a scenario for its hosts alone. It needs no workflow, and its links are not shaped."""
    scenario = draft_scenario(folder)
    problems = tuple(each for each in scenario.problems if each.position.file.stem == "layers_services")
    return make_plan(replace(scenario, entries=(), links=(), problems=problems), progress)


@dataclass
class HostPool:
    journal: Journal
    progress: Progress
    cause_of_end: str | None = None
    """Why a scheduler, or its time limit, has cut the simulations short."""
    _asked: float | None = None
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def explain(self, has_failed: bool, is_cut_off: bool) -> str | None:
        """Return `cause_of_end`, after a trial that did not succeed. Any thread may ask."""
        with self._lock:
            is_due = is_cut_off or self._asked is None or time.monotonic() > self._asked + _ASK_SECONDS
            if not self.cause_of_end:
                self.cause_of_end = early_end_of(
                    self.journal, self.progress, has_failed and is_due, is_cut_off
                )
            if has_failed and is_due:
                self._asked = time.monotonic()
            return self.cause_of_end

    @contextmanager
    def explaining(self) -> Iterator[None]:
        """Raise `cause_of_end` in place of the failure or interruption that it gives in the block."""
        try:
            yield
        except (E2cflError, KeyboardInterrupt) as error:
            if cause := self.explain(isinstance(error, E2cflError), isinstance(error, Unreachable)):
                raise E2cflError(cause) from None
            raise


@contextmanager
def holding_hosts(rental: Rental) -> Iterator[HostPool]:
    """Get the plan's hosts, and free them afterwards unless `deploy` or `layers-services` started them."""
    with rental.agreed() as (journal, missing):
        plan, progress = rental.plan, rental.progress
        is_kept = journal.record.run is not None
        try:
            # The watchdog needs a journal to read.
            with journal.editing():
                pass
            if needs_watchdog(plan):
                start_watchdog(journal)
            provision(plan, missing, journal, progress, rolls_back=is_kept)
            yield HostPool(journal, progress)
        finally:
            with interrupts.deferred():
                if is_kept:
                    Ssh(journal).close()
                else:
                    with progress.step("Freeing the hosts"):
                        destroy(journal, progress)
