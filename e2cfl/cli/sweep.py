from pathlib import Path
from typing import Any, get_args

import click

from e2cfl.api.sweeps import opened, plan_of, planners_of, sweep
from e2cfl.cli import options
from e2cfl.cli.display import Display
from e2cfl.deployment.quote import quote_plan
from e2cfl.deployment.quote_text import describe_quote
from e2cfl.errors import counted
from e2cfl.scenario.study import Place
from e2cfl.study.best import written
from e2cfl.study.sweep import Sweep
from e2cfl.text import table


@click.command("sweep")
@click.argument(
    "file", metavar="STUDY.yaml", type=click.Path(path_type=Path, dir_okay=False, resolve_path=True)
)
@click.option(
    "-o", "--output", type=options.FOLDER, metavar="DIR", help="The sweep's folder. Default: STUDY-results."
)
@click.option("--backend", type=click.Choice(get_args(Place)), help="In place of the file's.")
@click.option("--dry-run", is_flag=True, help="List the trials and their cost, and run nothing.")
@click.option("--paper", is_flag=True, help="Also write PDF figures and a LaTeX table.")
@options.detaching_options
@click.option("--jobs", type=int, metavar="N", help="With --detach on Slurm, so many jobs side by side.")
@options.yes_option
def command(file: Path, output: Path | None, backend: Place | None, dry_run: bool, **keywords: Any) -> None:
    """Run each combination of a study's settings with each seed, report, and print the sweep's folder.

    The same command goes on where it stopped, and runs only what is new, changed or failed.
    """
    if dry_run:
        _list_trials(file, output, backend)
    else:
        sweep(file, output=output, backend=backend, progress=Display(), **keywords)


def _list_trials(file: Path, output: Path | None, backend: Place | None) -> None:
    with opened(file, output, backend, Display()) as (design, folder, call):
        folder.read()
        place, search = design.request.place, design.search
        plan = None if place == "simulate" else plan_of(design, design.request, call)
        if plan and place == "deploy":
            click.echo(describe_quote(quote_plan(plan, offline=True), offline=True))
            budget = min(
                filter(None, [design.study.file.budget, plan.scenario.layers.environment.budget]), default=0
            )
            limit = (
                f", and stop at {budget:.2f} EUR in all, of which {sum(folder.spent.values()):.2f} is spent"
            )
            click.echo(f"The trials share these machines{limit if budget else ''}.")
        if search.trials:
            rows = [
                (
                    written(each) or "The search",
                    f"{counted(search.trials, 'draw')} of {', '.join(ranges)}" if ranges else "no search",
                )
                for each in design.combinations
                for ranges in [design.ranges_of(each)]
            ]
            size, state = design.study.size, "at most"
        else:
            left = sum(each.left for own in planners_of(Sweep(design, folder)).values() for each in own)
            rows = [
                (each.name, "done" if each.status == "succeeded" else "to run")
                for each in folder.index.trials
            ]
            size = left + sum(state == "done" for _, state in rows)
            if size > len(rows):
                rows.append(("The winners, with the study's seeds", f"{size - len(rows):,} to run"))
            state = f"of which {left:,} to run"
        cost = "" if place == "deploy" or design.request.options.run_on else " They cost nothing."
        click.echo(
            f"{table(['Trial', 'State'], rows)}\n{counted(size, 'trial')} under `{place}`, {state}.{cost}"
        )
