"""Mistakes in a `flower` entry that would otherwise show only once the hosts are paid for."""

from collections.abc import Iterator
from pathlib import Path

from e2cfl.checks.peers import Peers
from e2cfl.checks.reachability import obstacles
from e2cfl.checks.steps import Play, Step
from e2cfl.deployment.plan import Plan
from e2cfl.errors import listing
from e2cfl.scenario.flower import FlowerSection
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.problems import Problem
from e2cfl.scenario.workflow import Entry


def federation_problems(
    plan: Plan, peers: Peers, artifacts_dir: Path | None, is_deploying: bool
) -> Iterator[Problem]:
    taken: set[tuple[str, int]] = set()
    yield from _tier_warnings(plan.scenario)
    for entry in plan.scenario.entries:
        if not (flower := entry.section.flower):
            continue
        where = entry.where / "flower"
        if artifacts_dir and "app" not in entry.lost:
            # Few scenarios get here, and it is slow to import.
            from e2cfl.flower.entry import app_problems

            yield from app_problems(flower, where, artifacts_dir, is_deploying)
        if "hosts" in entry.lost or not plan.scenario.selection.is_complete:
            continue
        servers = [machine.name for machine in plan.scenario.selection.machines(entry.section.hosts)]
        if len(servers) > 1:
            message = f"a federation has one server, and this selects {listing(servers, 3)}"
            yield (entry.where / "hosts").error("one-server", message, f"name one, such as {servers[0]}")
        elif servers and "port" not in entry.lost:
            if (servers[0], flower.port) in taken:
                message = f"an earlier federation listens on port {flower.port} of {servers[0]}"
                yield (where / "port").error("bad-value", message, "give this one another `port`")
            taken.add((servers[0], flower.port))
            yield from _path_problems(plan, entry, flower, peers)


def _tier_warnings(scenario: Scenario) -> Iterator[Problem]:
    if not scenario.selection.is_complete:
        return

    def names(selector: str) -> set[str]:
        return {each.name for each in scenario.selection.machines(selector)}

    roles = [
        (entry, names(entry.section.hosts), names(entry.section.flower.clients))
        for entry in scenario.entries
        if entry.section.flower and "hosts" not in entry.lost
    ]
    for entry, server, _ in roles:
        for upper, other_server, clients in roles:
            if server != other_server and (both := server & clients):
                message = (
                    f"{min(both)} serves here, and is a client on line {upper.where.position().line}. "
                    "The two are not tiers: one runs after the other, and they exchange nothing"
                )
                hint = "write the tiers into one app, or start Flower with your own tasks"
                yield (entry.where / "flower").warning("not-tiers", message, hint, of_key=True)
                break


def run_config_plays(scenario: Scenario) -> list[Play]:
    """Each `run_config` as a task, so that its templates are checked as those of any other."""
    return [
        Play(entry, "launch", (Step(task, entry.where / "flower", None, is_optional=False),))
        for entry in scenario.entries
        if entry.section.flower
        for task in [{"run_config": entry.section.flower.run_config, "vars": {"flower_clients": 1}}]
    ]


def _path_problems(plan: Plan, entry: Entry, flower: FlowerSection, peers: Peers) -> Iterator[Problem]:
    where, server = entry.where / "flower" / "clients", peers.services(entry.section.hosts)[0]
    clients = {each.provider: each for each in reversed(peers.services(flower.clients))}
    for client in clients.values():
        for obstacle in obstacles(plan, client, server, flower.port):
            yield obstacle.at(where.position())
