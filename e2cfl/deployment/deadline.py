"""When a deployment ends, and moving that moment."""

import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from e2cfl.deployment.billing import bill_of
from e2cfl.deployment.journal import Journal, Record
from e2cfl.errors import E2cflError, cause_of
from e2cfl.progress import Progress
from e2cfl.providers.capabilities import Cannot

_USUAL_MARGIN = timedelta(minutes=5)
ASK_SECONDS = 15


def finalize_time(record: Record) -> datetime | None:
    """Return the moment at which the watchdog steps in."""
    if record.deadline is None:
        return None
    starts = [held.started for held in record.providers.values() if held.deadline == record.deadline]
    start = max([record.created, *filter(None, starts)])
    return record.deadline - (record.finalize_margin or usual_margin(record.deadline - start))


def usual_margin(walltime: timedelta) -> timedelta:
    return min(_USUAL_MARGIN, walltime / 5)


@dataclass(frozen=True)
class DeadlineCheck:
    """What the providers said, besides the deadlines that moved. Both are by provider."""

    unanswered: dict[str, str]
    ended: dict[str, datetime]


def refresh_deadlines(journal: Journal) -> DeadlineCheck:
    """Take each provider's word for its deadline: a scheduler grants time late, or to a request by hand.

    It needs no lock, and waits `ASK_SECONDS` at most.
    """
    providers = journal.record.providers
    names = [name for name, held in providers.items() if held.deadline and not held.powered_off]
    answers = _ask_deadlines(Journal(journal.state, journal.record, is_read_only=True), names)
    check = DeadlineCheck({}, {})
    for name, answer in answers.items():
        if isinstance(answer, str):
            check.unanswered[name] = answer
        elif answer and answer <= datetime.now(UTC):
            # Not noted, or the watchdog would interrupt the `deploy` that replaces a deleted job.
            check.ended[name] = answer
        elif answer and answer != providers[name].deadline:
            providers[name].deadline = answer
            # It may have been destroyed meanwhile.
            with suppress(FileNotFoundError):
                journal.note_extension(name, answer)
    return check


def _ask_deadlines(journal: Journal, names: list[str]) -> dict[str, datetime | str | None]:
    """Return each provider's deadline, or why it gave none."""
    answers: dict[str, datetime | str | None] = dict.fromkeys(names, f"no answer within {ASK_SECONDS} s")

    def ask(name: str) -> None:
        entries = journal.provider_journal(name)
        try:
            provider = journal.provider(name, Progress())
            answer = provider.deadline(journal.record.label, entries)
        except Exception as error:
            answers[name] = cause_of(error)
            return
        # `extend` does not rewrite the journal's labels, so an answer that is read from them is no news.
        is_stale = not provider.queues and answer in {each.label.expires for each in entries.resources()}
        answers[name] = None if is_stale else answer

    # Daemon threads, since a provider's own retries take minutes and cannot be cut short.
    threads = [threading.Thread(target=ask, args=(name,), daemon=True) for name in names]
    end = time.monotonic() + ASK_SECONDS
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(end - time.monotonic(), 0))
    return dict(answers)


@dataclass(frozen=True)
class ExtensionAnswer:
    provider: str
    granted: bool
    deadline: datetime
    reason: str = ""


def extend(
    journal: Journal, extra: timedelta, budget: float | None, progress: Progress
) -> list[ExtensionAnswer]:
    """Ask each provider that would end sooner to keep its machines until the deadline plus `extra`."""
    record = journal.record
    refresh_deadlines(journal)
    if record.deadline is None:
        raise E2cflError("this deployment has no deadline to move", "`walltime` under `environment` sets one")
    until = max(record.deadline, datetime.now(UTC).replace(microsecond=0)) + extra
    cost = bill_of(record, until).cost_so_far
    if budget is not None and (cost is None or round(cost, 2) > budget):
        price = "an unknown amount" if cost is None else f"{cost:.2f} EUR"
        raise E2cflError(
            f"it would cost {price} in all, and the budget is {budget:.2f} EUR", "raise `budget`"
        )
    # A running `deploy` may own the journal's file.
    answers, unsaved = [], Journal(journal.state, record, is_read_only=True)
    for name, held in record.providers.items():
        if held.deadline is None or held.powered_off:
            continue
        deadline, reason = held.deadline, ""
        if isinstance(can := journal.capabilities(name).extension, Cannot):
            reason = f"{can.reason}; {can.hint}"
        elif deadline < until:
            try:
                provider = journal.provider(name, progress)
                deadline = provider.extend(record.label, unsaved.provider_journal(name), until) or deadline
                journal.note_extension(name, deadline)
            except E2cflError as error:
                reason = error.in_one_line
        # Schedulers round to the second or the minute.
        answers.append(
            ExtensionAnswer(
                name, deadline > max(until - timedelta(minutes=1), record.deadline), deadline, reason
            )
        )
    return answers
