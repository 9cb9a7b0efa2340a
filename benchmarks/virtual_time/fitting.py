"""Finds the clock's constants that best give the lengths of some measured rounds."""

import math
from dataclasses import asdict, dataclass, replace

from e2cfl.runtime.simulation.virtual.clock import Clock, Exchange, Link
from e2cfl.runtime.simulation.virtual.costs import Costs, Load, Path, Transport, objects_of_array

from .conditions import Condition


@dataclass(frozen=True)
class Measured:
    condition: Condition
    round_seconds: float
    """Less the ServerApp's own computing, which a simulation times."""
    client_seconds: float

    def computing_seconds(self, exchange: Exchange) -> float:
        return self.client_seconds

    def reply_load(self, exchange: Exchange) -> Load:
        return exchange.down

    def arrived(self, exchange: Exchange) -> None:
        """Nothing follows."""

    def predicted(self, costs: Costs) -> float:
        condition, size = self.condition, round(self.condition.megabytes * 1e6)
        load = Load(size, 4 + condition.arrays * objects_of_array(size // condition.arrays))
        path = Path.shaped(condition.mbit * 1e6, condition.delay_ms / 500, 0, Transport(backs_off=False))
        hosts = [(Link(path, True), Link(path, True)) for _ in condition.speeds]
        clock = Clock(self, [links for links in hosts for _ in range(condition.per_host)], costs)
        for client in range(condition.clients):
            clock.send(Exchange(client, load, 0))
        clock.run(math.inf)
        return clock.now


def fit(rounds: list[Measured]) -> Costs:
    """Change one constant at a time, in ever smaller steps, for as long as the relative errors shrink."""

    def error(costs: Costs) -> float:
        return sum(math.log(each.predicted(costs) / each.round_seconds) ** 2 for each in rounds)

    best = Costs()
    for step in [1.5, 1.2, 1.05, 1.01] * 3:
        for _ in range(20):
            changes = [{name: value * by} for name, value in asdict(best).items() for by in (step, 1 / step)]
            best = min([best, *(replace(best, **change) for change in changes)], key=error)
    return best
