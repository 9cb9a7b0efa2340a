"""The page: which sections it has, for one run or for several."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from e2cfl.errors import E2cflError
from e2cfl.reporting.content import Section
from e2cfl.reporting.exports import Exports
from e2cfl.reporting.reading.run import DetailedRun, with_details
from e2cfl.reporting.sections import overview, resources
from e2cfl.reporting.sections.clients import clients
from e2cfl.reporting.sections.learning import learning
from e2cfl.reporting.sections.network import network
from e2cfl.reporting.sections.prediction import prediction
from e2cfl.reporting.sections.round_parts import round_parts
from e2cfl.reporting.sections.timing import timing
from e2cfl.reporting.text import writable
from e2cfl.results.run import Run
from e2cfl.results.table import Table
from e2cfl.runs.repeats import Condition
from e2cfl.system.files import write_atomically
from e2cfl.version import __version__

MOST_DETAILED_RUNS = 10
MOST_ROWS = 200
_TEMPLATES = Path(__file__).with_name("templates")


def write_report(
    plain_runs: Sequence[Run], conditions: Sequence[Condition], table: Table, page: Path
) -> None:
    """Write the page, with its figures and data in `STEM-files/` beside it."""
    runs = [with_details(run) for run in plain_runs]
    write_page(
        page,
        "run.html.j2",
        title=", ".join(dict.fromkeys(run.subject for run in runs)),
        runs=runs,
        summary=overview.runs_table(runs),
        failures=[notice for run in runs for notice in overview.failures(run)],
        warnings=[notice for run in runs for notice in overview.warnings(run)],
        learning=learning(conditions, table),
        prediction=prediction(runs),
        details=[(run, _sections(run)) for run in runs[:MOST_DETAILED_RUNS]],
    )


def write_page(page: Path, template: str, **values: object) -> None:
    exports = Exports(page.with_name(f"{page.stem}-files"))
    style = (_TEMPLATES / "page.css").read_text(encoding="utf-8")
    shared = {"exports": exports, "most_rows": MOST_ROWS, "style": style, "version": __version__}
    html = _templates().get_template(template).render(shared | values)
    try:
        exports.write()
        write_atomically(page, writable(html), mode=0o644)
    except OSError as error:
        hint = "`e2cfl report -o FILE` writes it elsewhere"
        raise E2cflError(f"cannot write the report {page}: {error}", hint) from error


@cache
def _templates() -> Environment:
    return Environment(
        loader=FileSystemLoader(_TEMPLATES),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def _sections(run: DetailedRun) -> list[Section]:
    makers = (
        round_parts,
        clients,
        network,
        timing,
        resources.workers,
        resources.hosts,
        resources.gpus,
        resources.energy,
    )
    settings = Section("How it was run", tables=[overview.provenance(run)])
    return [section for make in makers if (section := make(run))] + [settings]
