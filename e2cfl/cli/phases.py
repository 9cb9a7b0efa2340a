"""What `workflow`, `finalize` and `network` share."""

from collections.abc import Sequence

from e2cfl.api.deployment import outcome_of
from e2cfl.api.hosts import conclude
from e2cfl.backends.hosts.reattach import SinglePhase, run_phases
from e2cfl.cli.display import Display
from e2cfl.cli.live import live_journal
from e2cfl.scenario.load import Scenario
from e2cfl.system.invocation import switch


def run_and_conclude(
    scenario: Scenario,
    local: bool,
    phases: Sequence[SinglePhase],
    app_confs: Sequence[str] | None,
    destroy: bool = False,
) -> None:
    run = run_phases(
        scenario, live_journal(scenario.folder, local).state, phases, app_confs, Display(), destroy
    )
    conclude(run, report=not switch("no_report"))
    outcome_of(run, check=True)
