import sys
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import get_args

import click

from e2cfl.cli import options
from e2cfl.cli.display import Display
from e2cfl.cli.failures import FAILED, INTERRUPTED, describe, echo_err
from e2cfl.cli.text import table
from e2cfl.errors import E2cflError, counted
from e2cfl.report import load_in_background
from e2cfl.results.names import REPORT
from e2cfl.runtime.common.run_config import as_text
from e2cfl.scenario.envfile import load_env_file
from e2cfl.scenario.problems import short_path
from e2cfl.scenario.study import BackendName
from e2cfl.study.checks import check_study
from e2cfl.study.design import Design
from e2cfl.study.folder import SweepFolder
from e2cfl.study.runner import TrialRunner
from e2cfl.study.search import BEST, Search, write_best
from e2cfl.study.simulated import SimulatedRunner
from e2cfl.study.sweep import Sweep

_MOST_ROWS = 20


@click.command("sweep")
@click.argument(
    "file", metavar="STUDY.yaml", type=click.Path(path_type=Path, dir_okay=False, resolve_path=True)
)
@click.option(
    "-o", "--output", type=options.FOLDER, metavar="DIR", help="The sweep's folder. Default: STUDY-results."
)
@click.option("--backend", type=click.Choice(get_args(BackendName)), help="In place of the file's.")
@click.option("--dry-run", is_flag=True, help="List the trials and their cost, and run nothing.")
@click.option("--paper", is_flag=True, help="Also write PDF figures and a LaTeX table.")
@options.yes_option
def command(
    file: Path, output: Path | None, backend: BackendName | None, dry_run: bool, paper: bool, yes: bool
) -> None:
    """Run each combination of a study's settings with each seed, report, and print the sweep's folder.

    The same command goes on where it stopped, and runs only what is new, changed or failed.
    """
    load_env_file(file.parent)
    display, (design, warnings) = Display(), check_study(file, backend)
    for warning in warnings:
        echo_err(str(warning))
    if design.seeds_the_app:
        display.note("Each trial's seed is also given to the app's setting `seed`.")
    # Another backend's trials would take the place of these in the tables.
    name = f"{file.stem}-results" + f"-{backend}" * (backend not in (None, design.study.file.backend))
    folder = SweepFolder((output or file.with_name(name)).resolve())
    if folder.path in (design.artifacts_dir, design.scenario and design.scenario.folder):
        raise click.BadParameter("it is the folder of the app or the scenario", param_hint="--output")
    if dry_run:
        folder.read()
    runner = _runner(design, folder, display, dry_run, yes)
    if dry_run:
        _list_trials(Sweep(design, folder, runner, display))
        return
    with folder.locked():
        code = _run(Sweep(design, folder, runner, display))
        code = _report(folder, paper) or code
    click.echo(folder.path)
    sys.exit(code)


def _runner(design: Design, folder: SweepFolder, display: Display, dry_run: bool, yes: bool) -> TrialRunner:
    if design.backend == "simulate" and (run_on := design.study.file.simulate.run_on):
        from e2cfl.cli.provisioning import TerminalCallbacks
        from e2cfl.cli.run_on import checked_hosts
        from e2cfl.study.remote import RemoteRunner

        plan = checked_hosts(design.study.folder(run_on), display)
        return RemoteRunner(design, display, plan, TerminalCallbacks(yes).approve)
    if design.backend == "simulate":
        return SimulatedRunner(design, display)
    from e2cfl.cli.sweep_on_hosts import deployed_runner

    return deployed_runner(design, folder, display, dry_run, yes)


def _list_trials(sweep: Sweep) -> None:
    design, search = sweep.design, sweep.design.study.file.search
    left = sweep.grid() if not search else []
    rows = [
        (each.name, "done" if each.status == "succeeded" else "to run") for each in sweep.folder.index.trials
    ]
    for combination in design.combinations if search else ():
        assert search
        draws = f"{counted(search.trials, 'draw')} of {', '.join(search.ranges)}"
        rows.append((_written(combination) or "The search", draws))
    click.echo(table(["Trial", "State"], rows))
    state = "at most" if search else f"of which {len(left):,} to run"
    is_free = design.backend != "deploy" and not design.study.file.simulate.run_on
    cost = " They cost nothing." if is_free else ""
    click.echo(f"{counted(sweep.size, 'trial')} under `{design.backend}`, {state}.{cost}")


def _run(sweep: Sweep) -> int:
    searches = [Search(sweep, each) for each in sweep.design.combinations if sweep.design.study.file.search]
    code = 0
    try:
        with closing(sweep.runner):
            if searches:
                tasks = [task for search in searches for task in search.tasks()]
            else:
                tasks = [partial(sweep.run, trial) for trial in sweep.grid()]
            if done := sum(each.status in ("succeeded", "pruned") for each in sweep.folder.index.trials):
                sweep.progress.note(f"{done:,} of {counted(sweep.size, 'trial')} done already.")
            if tasks and (changed := sweep.changes()):
                sweep.progress.note(f"Changed since the last trial: {changed}")
            load_in_background()
            if tasks:
                sweep.run_all(tasks, sweep.size - done)
    except KeyboardInterrupt:
        echo_err("Interrupted. The same command goes on from here.")
        code = INTERRUPTED
    except E2cflError as error:
        if not any(each.folder for each in sweep.folder.index.trials):
            raise
        echo_err(describe(error))
        code = FAILED
    sweep.folder.save()
    if best := write_best(sweep, searches):
        for value, settings in best:
            echo_err(f"Best: {_written(settings)}, with {value:.4g}")
        echo_err(f"To run the best again, on any backend: e2cfl sweep {short_path(sweep.folder.path / BEST)}")
    return code or FAILED * any(each.status == "failed" for each in sweep.folder.index.trials)


def _report(folder: SweepFolder, paper: bool) -> int:
    from e2cfl.report.study import pages
    from e2cfl.report.study.summary import shown_table
    from e2cfl.report.study.sweep import SweepResults
    from e2cfl.results.sweep import Goal

    results, code = SweepResults.read(folder.path), 0
    results.write_tables()
    try:
        comparison = results.comparison(folder.index.goal)
    except E2cflError as error:
        echo_err(describe(error))
        comparison, code = results.comparison(Goal()), FAILED
    pages.write_sweep_page(results, comparison, folder.path / REPORT)
    summary = shown_table(comparison)
    if comparison.metrics and len(summary.rows) <= _MOST_ROWS:
        echo_err(f"\n{table([column.title for column in summary.columns], summary.rows)}\n")
    for warning in comparison.warnings:
        echo_err(f"warning: {warning}")
    counts = Counter(each.status for each in folder.index.trials)
    echo_err(f"Trials: {', '.join(f'{count:,} {status}' for status, count in counts.items())}.")
    if failed := next((each for each in folder.index.trials if each.status == "failed"), None):
        echo_err(f"The first failure, in {short_path(folder.path / str(failed.folder))}:\n{failed.error}")
    echo_err(f"Report: {short_path(folder.path / REPORT)}")
    if paper and comparison.metrics:
        pages.write_paper(comparison, folder.path / "paper")
        echo_err(f"Figures and table: {short_path(folder.path / 'paper')}")
    return code


def _written(settings: dict[str, object]) -> str:
    return " ".join(f"{key}={as_text(value)}" for key, value in settings.items())
