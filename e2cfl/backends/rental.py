"""What comes before any machine is asked for: the lock, the budget, the quote and the user's consent."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from e2cfl.backends.budget import within_budget
from e2cfl.backends.recovery import recover_results
from e2cfl.deployment.billing import bill_of
from e2cfl.deployment.journal import Journal
from e2cfl.deployment.plan import Plan, ProviderPlan
from e2cfl.deployment.quote import Quote, get_quote
from e2cfl.deployment.quote_text import describe_quote
from e2cfl.deployment.reuse import parts_to_create
from e2cfl.deployment.state import State
from e2cfl.errors import E2cflError
from e2cfl.progress import Progress
from e2cfl.system import interrupts


class Ledger(Protocol):
    """A sweep's record of what its commands have spent."""

    path: Path

    @property
    def spent(self) -> dict[str, float]: ...
    def note_spending(self, deployment: str, euros: float) -> None: ...


@dataclass(kw_only=True)
class Rental:
    plan: Plan
    progress: Progress
    yes: bool = False
    deployments: int = 1
    """How many times over the machines will be rented."""
    ledger: Ledger | None = None
    sweep_budget: float | None = None
    limit: str = "the walltime"
    """What ends it, in words."""

    @property
    def state(self) -> State:
        return State(self.plan.scenario.folder, self.plan.rehearsal)

    @property
    def budget(self) -> float | None:
        budgets = (self.sweep_budget, self.plan.scenario.layers.environment.budget)
        return min((each for each in budgets if each is not None), default=None)

    @contextmanager
    def agreed(self) -> Iterator[tuple[Journal, Sequence[ProviderPlan]]]:
        """Hold the deployment's lock, and yield its journal with the parts that are still to be created."""
        with self.state.locked():
            journal, worst_cost = Journal.open_or_begin(self.state), 0.0
            with interrupts.allowed():
                if self.ledger and self.budget is not None:
                    self.plan, worst_cost, is_cut = within_budget(
                        self.plan, journal, self.budget, self.ledger.spent, self.progress
                    )
                    self.limit = f"the budget of {self.budget:.2f} EUR" if is_cut else self.limit
                missing = parts_to_create(self.plan, journal, self.progress)
                recover_results(journal, self.progress)
                if any(part.provider.bills or part.provider.queues for part in missing):
                    self.progress.note("Checking credentials, stock and quota")
                if missing:
                    self._approve(get_quote(missing, journal))
            if self.ledger:
                # It stands if this command is killed.
                self.ledger.note_spending(journal.record.label.deployment, worst_cost)
            self.progress.asks_no_more()
            try:
                yield journal, missing
            finally:
                self.note_cost(journal)

    def note_cost(self, journal: Journal) -> None:
        bill = bill_of(journal.record)
        if self.ledger and not bill.billing and bill.cost_so_far is not None:
            self.ledger.note_spending(journal.record.label.deployment, bill.cost_so_far)

    def _approve(self, quote: Quote) -> None:
        quote.check(self.plan.scenario.layers.environment.budget, self.deployments)
        if not quote.bills:
            return
        self.progress.note(describe_quote(quote))
        times = f", {self.deployments} times over" if self.deployments > 1 else ""
        risk = ", which only this machine can stop" if quote.unattended else ""
        answer = self.yes or self.progress.confirm(f"Rent these machines{times}{risk}?")
        if answer is False:
            raise E2cflError("declined; nothing was created")
        # A budget that holds only while a laptop is awake is no consent to that.
        if answer is None and (self.budget is None or quote.unattended):
            hint = "give --yes, or in Python yes=True" + ("" if quote.unattended else "; or set a `budget`")
            raise E2cflError(
                f"there is no terminal at which to ask whether to rent these machines{risk}", hint
            )
