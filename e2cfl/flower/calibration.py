"""Working out what a deployment's work cost, and giving that to a simulation."""

import json
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from statistics import fmean, median
from typing import Any, NamedTuple

from e2cfl.errors import UsageError, listing
from e2cfl.flower.devices import kinds_of
from e2cfl.flower.from_scenario import only_entry
from e2cfl.progress import Progress
from e2cfl.results.calibration import CALIBRATION, FORMAT, Calibration, Computing
from e2cfl.runtime.common.formats.client_table import ClientRow
from e2cfl.scenario.flower import MessageCosts
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.machines import DEFAULT_PROVIDER
from e2cfl.scenario.problems import short_path
from e2cfl.system.relocation import located, original

_HINT = "name the results of a `deploy` that finished a round"


class Measured(NamedTuple):
    row: ClientRow
    examples: float | None
    notes: dict[str, Any]
    """The client's own."""


def calibration_of(
    messages: Sequence[Measured], totals: Sequence[dict[str, Any]], is_rehearsal: bool
) -> Calibration | None:
    """`totals` are the server's, as each round began and at the end. A first round also loads the app."""
    totals = totals[1:] if len(totals) > 2 else totals
    if len(totals) < 2:
        return None
    first, last = totals[0], totals[-1]
    counted = [each for each in messages if first["round"] <= each.row.round < last["round"]]
    groups: dict[str, dict[str, list[Measured]]] = {}
    for each in counted:
        if each.row.outcome == "answered":
            groups.setdefault(each.row.device, {}).setdefault(each.row.message, []).append(each)
    if not groups:
        return None
    rounds, seconds = last["round"] - first["round"], last["time"] - first["time"]
    return Calibration(
        rounds=rounds,
        computing={
            device: {kind: _computing(own) for kind, own in kinds.items()} for device, kinds in groups.items()
        },
        message_costs=_costs(counted, last["cpu"] - first["cpu"]),
        server_app_seconds=max(last["app_seconds"] - first["app_seconds"], 0) / rounds,
        shared_cores=last["cores"] if is_rehearsal else None,
        share_short_of_cpu=min((last["full_seconds"] - first["full_seconds"]) / seconds, 1),
    )


def _computing(messages: list[Measured]) -> Computing:
    """Take time to grow with the examples, unless these replies show that it does not."""
    seconds, examples = (
        [each.notes["own_seconds"] for each in messages],
        [each.examples or 0 for each in messages],
    )
    if all(each > 0 for each in examples):
        rate, mean = sum(seconds) / sum(examples), fmean(seconds)
        if_growing = sum(abs(rate * count - own) for count, own in zip(examples, seconds, strict=True))
        if if_growing <= 2 * sum(abs(mean - own) for own in seconds) + 1e-9:
            return Computing(seconds=rate, is_per_example=True)
    return Computing(seconds=fmean(seconds), is_per_example=False)


def _costs(messages: Sequence[Measured], server_cpu: float) -> MessageCosts:
    """One run cannot tell a message's cost from a megabyte's, so both defaults are scaled alike."""
    usual = MessageCosts.model_construct()

    def expected(row: ClientRow, each: float, per_megabyte: float) -> float:
        return 2 * each + per_megabyte * (row.bytes_down + row.bytes_up) / 1e6

    server = server_cpu / sum(
        expected(each.row, usual.server, usual.server_per_megabyte) for each in messages
    )
    in_turn = sorted(messages, key=lambda each: (each.row.client or 0, each.notes["started"]))
    ratios = [
        (after.notes["cpu_before"] - each.notes["cpu_before"] - each.notes["own_cpu"])
        / expected(each.row, usual.client, usual.client_per_megabyte)
        for each, after in pairwise(in_turn)
        if each.row.client == after.row.client
    ]
    # It takes two messages to one client to tell.
    client = max(median(ratios), 0) if ratios else 1
    return MessageCosts.model_construct(
        server=usual.server * max(server, 0),
        server_per_megabyte=usual.server_per_megabyte * max(server, 0),
        client=usual.client * client,
        client_per_megabyte=usual.client_per_megabyte * client,
    )


def calibrated_hosts(results: Path, scenario: Scenario, progress: Progress) -> dict[str, Any]:
    """Return what replaces parts of `simulated_hosts`."""
    calibration, entry = _read(results), only_entry(scenario)
    assert entry.section.flower
    machines = scenario.selection.machines(entry.section.flower.clients)
    measured, wanted = calibration.computing, list(dict.fromkeys(kinds_of(machines).values()))
    if (unknown := [kind for kind in wanted if kind not in measured]) and len(measured) > 1:
        message = f"it measured {listing(measured)}, and not {listing(unknown)}"
        raise UsageError("calibration", message, "name the layers and services as that deployment did")
    if unknown:
        progress.note(f"The computing times of {listing(unknown)} are those measured on {listing(measured)}")
    is_rehearsal = all(each.provider == DEFAULT_PROVIDER for each in machines)
    if is_rehearsal and calibration.shared_cores:
        progress.note(
            f"The hosts are local, so they share {calibration.shared_cores} cores in virtual time too"
        )
    computing = {}
    for device in wanted:
        times = measured.get(device) or next(iter(measured.values()))
        computing[device] = {kind: [each.seconds, each.is_per_example] for kind, each in times.items()}
    return {
        "costs": calibration.message_costs.model_dump(),
        "calibration": {
            "computing": computing,
            "server_app_seconds": calibration.server_app_seconds,
            "cores": calibration.shared_cores if is_rehearsal else None,
        },
    }


def _read(results: Path) -> Calibration:
    # Only the one file goes along with a detached run.
    file = located(results, f"flower/{CALIBRATION}")
    others = [] if file.exists() else sorted(original(results).glob(f"*/flower/{CALIBRATION}"))
    if not file.exists():
        hint = f"name one of {listing(short_path(each.parents[1]) for each in others)}" if others else _HINT
        raise UsageError("calibration", f"{short_path(results)} has no flower/{CALIBRATION}", hint)
    try:
        if (content := json.loads(file.read_bytes()))["format"] > FORMAT:
            raise UsageError(
                "calibration", f"{short_path(file)} was written by a later e2cfl", "upgrade e2cfl"
            )
        return Calibration.model_validate(content)
    except (OSError, ValueError, KeyError, TypeError):
        raise UsageError("calibration", f"{short_path(file)} is damaged", _HINT) from None
