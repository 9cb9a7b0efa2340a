"""What `plan --estimate` adds to a quote."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import timedelta
from pathlib import Path
from typing import Any

from e2cfl.api.estimate import estimate, estimate_study
from e2cfl.checks.preflight import check_app_confs, choose_artifacts
from e2cfl.cli.display import Display
from e2cfl.deployment.deadline import usual_margin
from e2cfl.deployment.quote import Quote, cost_of, total
from e2cfl.errors import counted
from e2cfl.flower.from_scenario import only_entry
from e2cfl.reporting.text import duration
from e2cfl.runs.resolve import Request
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.problems import short_path
from e2cfl.scenario.section import format_walltime
from e2cfl.scenario.simulation import SimulateSection
from e2cfl.text import money

_TIMED_HERE = "Computing was timed on this machine: faster hosts will take less, and slower ones more."
_LEFT_OUT = "Starting the machines and installing the app are not included."


def estimate_facts(
    scenario: Scenario,
    quote: Quote,
    artifacts: Path | None,
    app_confs: Sequence[str],
    rounds: int | None,
    calibration: Path | None,
    study: Path | None,
) -> dict[str, Any]:
    only_entry(scenario)
    check_app_confs(scenario, app_confs)
    options = SimulateSection.model_validate({"calibration": calibration and str(calibration.resolve())})
    request = Request(
        place="simulate", folder=Path.cwd(), scenario=scenario, simulate=options, progress=Display()
    )
    if study:
        runs = estimate_study(study, request, rounds)
    else:
        request = replace(request, folder=choose_artifacts(scenario, artifacts))
        runs = [
            estimate(replace(request, overrides=each), rounds)
            for each in [{"app_conf": n} for n in app_confs] or [{}]
        ]
    basis = _TIMED_HERE
    if runs[0].compute_time:
        basis = "Computing takes the times that the study states."
    elif runs[0].calibration:
        basis = f"Computing and messages take what they did in {short_path(Path(runs[0].calibration))}."
    length = timedelta(seconds=min(sum(each.seconds * each.trials for each in runs), 10**10))
    warnings = []
    devices = [machine.device for machine in scenario.machines if machine.device]
    if any(each.dropout or each.availability for each in devices) and any(each.is_rough for each in runs):
        warnings.append(
            "so few rounds may have missed the lost replies: `simulate --scenario` plays them all"
        )
    if walltime := quote.walltime or scenario.layers.environment.walltime:
        margin = scenario.layers.environment.finalize_margin or usual_margin(walltime)
        if length > walltime - margin:
            warnings.append(
                f"the walltime of {format_walltime(walltime)} is too short: training takes about "
                f"{format_walltime(length)}, and is stopped {format_walltime(margin)} before the deadline"
            )
    return {
        "seconds": length.total_seconds(),
        "cost": total([cost_of(line.offer, length) for line in quote.lines if line.bills]),
        "runs": [asdict(each) for each in runs],
        "basis": f"{basis} {_LEFT_OUT}",
        "warnings": warnings,
    }


def describe_estimate(facts: dict[str, Any], bills: bool) -> str:
    price = f", for {money(facts['cost'])}" if bills else ""
    lines = [f"Estimate: training takes {duration(facts['seconds'])}{price}"]
    for run in facts["runs"]:
        name = f"{title}: " if (title := run["settings"] or run["app_conf"]) else ""
        name += f"{run['trials']:,} trials, each " if run["trials"] > 1 else ""
        rounds = f"{counted(run['rounds'], 'round')} of about {duration(run['round_seconds'])}"
        lines.append(f"  {name}{rounds}, going by {run['simulated_rounds']} that were simulated")
    return "\n".join([*lines, f"  {facts['basis']}", *(f"warning: {each}" for each in facts["warnings"])])
