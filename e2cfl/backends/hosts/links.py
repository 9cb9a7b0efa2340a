"""The `network` phase: shape the links, measure them, and keep the figures."""

import hashlib
import shutil
from collections.abc import Sequence
from pathlib import Path

from e2cfl.backends.hosts.run import WorkflowRun
from e2cfl.deployment.shaping import remove_rules
from e2cfl.errors import E2cflError, counted
from e2cfl.network.figures import entries_of, save, table
from e2cfl.network.measure import measure
from e2cfl.network.rules import LinkResolver, Pair, Shape
from e2cfl.network.shaper import apply_rules
from e2cfl.results.links import FILE, LinkEntry
from e2cfl.system import interrupts
from e2cfl.workflow.members import index_of


def shape_links(run: WorkflowRun, app_conf: str | None, upcoming: Sequence[str] = ()) -> bool:
    """Shape and measure the links. Rules of the `upcoming` app_confs are checked now, not hours later."""
    has_run_before = any(phase.name == "network" for phase in run.results.manifest.phases)
    if not (run.scenario.links or _has_rules_on(run) or has_run_before):
        return True

    with run.step("network", app_conf) as entry:
        links, later = _links(run, app_conf), [_links(run, name) for name in upcoming]
        title = f" ({app_conf})" if app_conf else ""
        if _has_rules_on(run) and not links:
            run.progress.note(f"Removing the earlier link rules{title}")
        remove_rules(run.journal, run.progress)
        if links or any(later):
            doing = f"Shaping {counted(len(links), 'link')}" if links else "Checking the link rules"
            with run.progress.step(doing + title):
                apply_rules(links, later, run.scenario.tcp, run.journal, run.progress)
        elif run.scenario.links:
            run.progress.note(f"No link is shaped{title or ' without an app_conf'}")
        entries = entries_of(links, app_conf)
        # What was asked is on record even if measuring is interrupted.
        save(run.results.folder, app_conf, entries)
        if entries:
            _measure(run, app_conf, entries, title)
        with run.journal.editing() as record:
            record.shaping.in_force, record.shaping.lifted = (
                _digest(run.results.folder, app_conf, links),
                False,
            )
    return entry.status == "succeeded"


def ensure_links(run: WorkflowRun, app_conf: str | None) -> bool:
    """Shape the links before a lone launch, unless their rules hold already: training may be under way."""
    shaping = run.journal.record.shaping
    if shaping.lifted and run.scenario.links and not app_conf:
        warning = "the links are not shaped, since `e2cfl destroy --network`; `e2cfl network` shapes them"
        run.warn(warning)
        return True
    wanted = _digest(run.results.folder, app_conf, _links(run, app_conf))
    return shaping.in_force == wanted or shape_links(run, app_conf)


def keep_links(run: WorkflowRun, app_conf: str | None, earlier: Path) -> bool:
    """Shape the links, unless the run in that folder left the same rules. Its figures then serve this one."""
    links = _links(run, app_conf)
    if (
        run.journal.record.shaping.in_force != _digest(earlier, app_conf, links)
        or not (earlier / FILE).exists()
    ):
        return shape_links(run, app_conf)
    (run.results.folder / FILE).parent.mkdir()
    shutil.copyfile(earlier / FILE, run.results.folder / FILE)
    with run.journal.editing() as record:
        record.shaping.in_force = _digest(run.results.folder, app_conf, links)
    return True


def lift_earlier_rules(run: WorkflowRun) -> None:
    """Remove the rules, which a new results folder must not inherit with no record of them."""
    if _has_rules_on(run):
        with run.step("network"), run.progress.step("Removing the earlier link rules"):
            remove_rules(run.journal, run.progress)
    with run.journal.editing() as record:
        record.shaping.lifted = False


def _has_rules_on(run: WorkflowRun) -> bool:
    shaping = run.journal.record.shaping
    return bool(shaping.undo or shaping.external_delays)


def _links(run: WorkflowRun, app_conf: str | None) -> dict[Pair, Shape]:
    members = run.members()
    host_of, index = {member.name: member.host.name for member in members}, index_of(members)
    resolver = LinkResolver(
        run.scenario.links_of(app_conf)[0],
        app_conf,
        [host.name for host in run.journal.record.hosts],
        lambda selector: (host_of[name] for name in index.select(selector)),
    )
    # Plugins may have named hosts that `validate` could not know.
    if problem := next(resolver.problems(run.scenario.roots["network"] / "networks"), None):
        raise E2cflError(str(problem))
    return resolver.links()


def _digest(folder: Path, app_conf: str | None, links: dict[Pair, Shape]) -> str:
    return hashlib.sha256(repr((folder, app_conf, links)).encode()).hexdigest()


def _measure(run: WorkflowRun, app_conf: str | None, entries: list[LinkEntry], title: str) -> None:
    with run.progress.step(f"Measuring the links{title}"), interrupts.allowed():
        measure(entries, run.journal)
    save(run.results.folder, app_conf, entries)
    run.progress.note(table(entries))
    for entry in entries:
        for measured in entry.measured:
            for warning in measured.warnings:
                run.warn(f"{entry.src} to {entry.dst}{title} over IP{measured.family[2:]}: {warning}")
