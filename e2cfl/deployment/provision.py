"""From a plan to hosts that answer, or back to nothing that bills."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from e2cfl.deployment.journal import Journal, ProviderState
from e2cfl.deployment.plan import Plan, ProviderPlan
from e2cfl.deployment.quote import request_for
from e2cfl.deployment.reuse import Keys, listed_keys
from e2cfl.deployment.ssh import Ssh, Unreachable
from e2cfl.deployment.teardown import forget_if_empty, release_provider
from e2cfl.errors import ProviderError, counted
from e2cfl.progress import Progress
from e2cfl.providers.base import Provider
from e2cfl.providers.values import Host
from e2cfl.system import interrupts
from e2cfl.system.keys import ensure_key_pair
from e2cfl.system.parallel import in_parallel


def provision(
    plan: Plan,
    parts: Sequence[ProviderPlan],
    journal: Journal,
    progress: Progress,
    verify: Callable[[], None] = lambda: None,
    rolls_back: bool = True,
) -> None:
    """Create the hosts of `parts`; the plan's others are live. If `verify` raises, that rolls back too."""
    older: dict[str, Keys] = {}
    try:
        with interrupts.allowed():
            with journal.editing() as record:
                record.roles = {machine.name: machine.roles for machine in plan.scenario.machines}
                record.finalize_margin = plan.scenario.layers.environment.finalize_margin
                for part in plan.parts:
                    if part.name in record.providers:
                        record.providers[part.name].settings = part.settings
            public_key = ensure_key_pair(journal.state.key)
            _check_live_hosts([part for part in plan.parts if part not in parts], journal, progress)
            for part in parts:
                older[part.name] = listed_keys(part, journal)
                with progress.step(f"Starting {counted(len(part.machines), 'host')} on {part.name}"):
                    _create(part, journal, public_key)
            for part in plan.parts:
                part.provider.admit(
                    request_for(part, journal, public_key), journal.provider_journal(part.name), record.hosts
                )
            with journal.editing():
                for part in parts:
                    record.providers[part.name].ready = True
            verify()
    except BaseException:
        with interrupts.deferred(), suppress(OSError), journal.freeing():
            _roll_back(
                [part for part in parts if part.name in older and rolls_back], older, journal, progress
            )
        raise


def _check_live_hosts(parts: Sequence[ProviderPlan], journal: Journal, progress: Progress) -> None:
    hosts = [host for part in parts for host in journal.record.providers[part.name].hosts]
    if not hosts:
        return
    ssh = Ssh(journal)
    ssh.write_config()
    with progress.step(
        f"Reusing {counted(len(hosts), 'host')} of deployment {journal.record.label.deployment}"
    ):
        try:
            in_parallel(lambda host: ssh.wait_until_up(host, 3, shared=True), hosts)
        except Unreachable as error:
            raise Unreachable(
                error.message, f"{error.hint}; or run `e2cfl destroy`, and deploy again"
            ) from None


def _create(part: ProviderPlan, journal: Journal, public_key: str) -> None:
    ssh = Ssh(journal)
    request, provider_journal = request_for(part, journal, public_key), journal.provider_journal(part.name)
    with journal.editing() as record:
        new = ProviderState(settings=part.settings, machines=part.asked(), account=part.provider.account())
        held = record.providers.setdefault(part.name, new)
        held.powered_off = False
        if held.ended:
            held.ended, held.hosts, held.machines = "", [], new.machines
        # From the first paid second, so that the watchdog covers a command that is killed here.
        held.deadline = request.label.expires if part.provider.bills else None
    journal.note_extension(part.name, None)
    hosts = part.provider.create(request, provider_journal)
    if [host.name for host in hosts] != [machine.name for machine in part.machines]:
        raise ProviderError(f"{part.name} gave {len(hosts)} hosts for {len(part.machines)} machines")
    ssh.forget_keys([host.name for host in hosts])

    def keep(found: list[Host]) -> None:
        with journal.editing():
            held.hosts = found
        ssh.write_config()

    def finish(host: Host) -> Host:
        # `configure` may change what a login gets.
        is_final = type(part.provider).configure is Provider.configure
        ssh.wait_until_up(host, part.provider.boot_seconds, shared=is_final)
        return part.provider.configure(host, partial(ssh.run, host.name))

    deadline = part.provider.deadline(request.label, provider_journal)
    with journal.editing():
        held.deadline, held.enforces_deadline = deadline, part.provider.enforces_deadline()
        if deadline and request.walltime and part.provider.capabilities.ends_early:
            held.started = deadline - request.walltime
    keep(hosts)
    part.provider.context.progress.waiting("SSH")
    keep(in_parallel(finish, hosts))


def _roll_back(
    parts: Sequence[ProviderPlan], older: dict[str, Keys], journal: Journal, progress: Progress
) -> None:
    for part in reversed(parts):
        held = journal.record.providers.get(part.name)
        if held is None:
            continue
        if part.provider.queues and held.resources:
            kept = ", ".join(
                f"{each.kind} {each.id or each.name}" + f" in {each.location}" * bool(each.location)
                for each in held.resources
            )
            progress.warn(f"{part.name}: kept for the next `e2cfl deploy`: {kept}. `e2cfl destroy` frees it")
            continue
        with progress.step(f"Rolling back {part.name}"):
            for failure in release_provider(journal, part.name, progress, spare=older[part.name]):
                progress.warn(f"not rolled back: {failure}. Run `e2cfl destroy`")
    forget_if_empty(journal)
