"""Scenarios for the benchmark's app, drawn from a seed."""

import math
import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import yaml

# About what a client's round costs all processes together, with a small model, and for each megabyte.
_CPU_SECONDS, _CPU_SECONDS_PER_MEGABYTE, _CORES = 0.15, 0.03, 2
# A round must be this many times as long as its work would keep the cores busy.
_HEADROOM = 5
_SECONDS_PER_STEP = 1e-4


@dataclass(frozen=True)
class Condition:
    speeds: tuple[float, ...]
    """One for each host. With 1, it has no `device`."""
    megabytes: float
    mbit: float = 0
    is_shared: bool = False
    delay_ms: int = 0
    loss_percent: float = 0
    tcp: str = "cubic"
    arrays: int = 4
    per_host: int = 1
    steps: int = 300
    rounds: int = 3
    buffer_size: int = 0

    @property
    def clients(self) -> int:
        return len(self.speeds) * self.per_host

    def write(self, folder: Path) -> Path:
        hosts = [
            {"name": f"Client{speed}".replace(".", "_"), "quantity": self.speeds.count(speed)}
            | ({"device": {"speed": speed}} if speed != 1 else {})
            for speed in dict.fromkeys(self.speeds)
        ]
        layers = [{"name": "cloud", "services": [{"name": "Server"}]}, {"name": "edge", "services": hosts}]
        shape: dict[str, Any] = {"rate": f"{self.mbit}mbit", "shared": self.is_shared} if self.mbit else {}
        shape |= {"delay": f"{self.delay_ms}ms"} if self.delay_ms else {}
        shape |= {"loss": f"{self.loss_percent}%"} if self.loss_percent else {}
        rules = [{"src": "cloud", "dst": "edge", "symmetric": True, **shape}] if shape else []
        settings: dict[str, Any] = {key: getattr(self, key) for key in ("arrays", "steps", "rounds")}
        settings |= {"megabytes": float(self.megabytes), "buffer-size": self.buffer_size}
        flower = {"clients": "edge", "clients_per_host": self.per_host, "run_config": settings}
        threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        files = {
            "layers_services": {"environment": {"local": {}}, "layers": layers},
            "network": {"networks": rules, "tcp": self.tcp},
            "workflow": [
                {"hosts": "cloud", "flower": flower | {"join_timeout": 600}, "environment": threads}
            ],
        }
        folder.mkdir(parents=True)
        for name, content in files.items():
            (folder / f"{name}.yaml").write_text(yaml.safe_dump(content))
        return folder


def drawn_conditions(seed: int, count: int) -> list[Condition]:
    """The numbers of clients rise evenly from 2 to 64 on a logarithmic scale. Every other link is shared."""
    chance = random.Random(seed)
    return [
        _drawn(chance, round(2 * 32 ** (number / (count - 1))), number % 2 == 1) for number in range(count)
    ]


def _drawn(chance: random.Random, clients: int, is_shared: bool) -> Condition:
    def between(low: float, high: float) -> float:
        return float(f"{math.exp(chance.uniform(math.log(low), math.log(high))):.2g}")

    hosts = chance.choice([each for each in range(2, 9) if clients % each == 0] or [min(clients, 8)])
    condition = Condition(
        speeds=(1,) * hosts,
        per_host=round(clients / hosts),
        megabytes=between(0.1, 5),
        arrays=chance.choice([2, 4, 10, 30]),
        is_shared=is_shared,
        delay_ms=round(between(2, 80)),
        loss_percent=chance.choice([0, 0, 0, 0, 0.1, 0.5]),
        tcp=chance.choice(["cubic", "cubic", "bbr"]),
    )
    cpu_seconds = condition.clients * (_CPU_SECONDS + _CPU_SECONDS_PER_MEGABYTE * condition.megabytes)
    seconds = max(_HEADROOM * cpu_seconds / _CORES, 2) * chance.uniform(1, 2)
    # Either the links or the slowest devices take most of that time.
    of_links = chance.choice([1, 1, 0.3])
    sharers = condition.clients if is_shared else condition.per_host
    mbit = float(f"{2 * 8 * condition.megabytes * sharers / (of_links * seconds):.2g}")
    slowest = float(f"{condition.steps * _SECONDS_PER_STEP / seconds:.2g}") if of_links < 1 else 1
    speeds = (slowest, *(min(slowest * chance.choice([1, 2, 5]), 1) for _ in range(hosts - 1)))
    return replace(condition, mbit=mbit, speeds=speeds)
