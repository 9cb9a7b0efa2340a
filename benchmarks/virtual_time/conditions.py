"""The conditions that both backends run, and the others to which the clock's constants are fitted."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml


@dataclass(frozen=True)
class Condition:
    name: str
    speeds: tuple[float, ...]
    """One for each host. With 1, it has no `device`."""
    megabytes: float
    mbit: float = 0
    delay_ms: int = 0
    arrays: int = 4
    per_host: int = 1
    steps: int = 600
    rounds: int = 4
    deadline: float = 3600.0
    buffer_size: int = 0
    loss_percent: float = 0
    backs_off: bool = False
    """The hosts use Reno, whatever this machine's TCP, and the simulation is told that they are remote."""

    @property
    def clients(self) -> int:
        return len(self.speeds) * self.per_host

    def write(self, folder: Path) -> Path:
        hosts = [
            {"name": f"Client{number}"} | ({"device": {"speed": speed}} if speed != 1 else {})
            for number, speed in enumerate(self.speeds)
        ]
        layers = [{"name": "cloud", "services": [{"name": "Server"}]}, {"name": "edge", "services": hosts}]
        qualities = {
            "rate": f"{self.mbit}mbit",
            "delay": f"{self.delay_ms}ms",
            "loss": f"{self.loss_percent}%",
        }
        shape = {key: value for key, value in qualities.items() if not value.startswith("0")}
        settings: dict[str, Any] = {key: getattr(self, key) for key in ("arrays", "steps", "rounds")}
        settings |= {
            "megabytes": float(self.megabytes),
            "deadline": self.deadline,
            "buffer-size": self.buffer_size,
        }
        flower = {"clients": "edge", "clients_per_host": self.per_host, "run_config": settings}
        provider = (
            {"static": {"hosts": [f"host-{n}.invalid" for n in range(9)]}}
            if self.backs_off
            else {"local": {}}
        )
        reno = {"shell": "echo reno > /proc/sys/net/ipv4/tcp_congestion_control"}
        files = {
            "layers_services": {"environment": provider, "layers": layers},
            "network": {
                "networks": [{"src": "cloud", "dst": "edge", "symmetric": True, **shape}] * bool(shape)
            },
            "workflow": [
                *[{"hosts": "all", "gather_facts": False, "prepare": [reno]}] * self.backs_off,
                {
                    "hosts": "cloud",
                    "flower": flower,
                    "environment": {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"},
                },
            ],
        }
        folder.mkdir(parents=True)
        for name, content in files.items():
            (folder / f"{name}.yaml").write_text(yaml.safe_dump(content))
        return folder


TESTED = [
    Condition("small, fast link", (1, 1), 0.1, 100),
    Condition("small, far", (1, 1), 0.1, 10, 100),
    Condition("many arrays, far", (1, 0.5), 0.5, 20, 50, arrays=30, rounds=3),
    Condition("thin link", (1, 1), 0.5, 2, 20, rounds=3),
    Condition("medium", (1, 0.5, 0.25), 5, 40, 10, rounds=3),
    Condition("large", (1, 1), 20, 100, 5, rounds=3),
    Condition("large, far", (1, 1), 10, 50, 100, rounds=3),
    Condition("mixed speeds", (1, 0.5, 0.2, 0.05), 1, 50, 10),
    Condition("eight clients", (0.5, 0.25, 0.1, 0.1) * 2, 1, 5, 20, rounds=3),
    Condition("shared link", (0.25,), 1, 20, 10, per_host=4),
    Condition("two shared links", (0.5, 0.1), 2, 30, per_host=3, rounds=3),
    Condition("deadline", (1, 0.5, 0.01), 0.5, 10, 20, deadline=4.0),
    Condition("FedBuff", (0.2, 0.1, 0.05, 0.025), 0.5, 20, 20, buffer_size=3, rounds=9),
    Condition("loss", (1, 1), 1, 10, 20, loss_percent=1),
    Condition("loss, Reno", (1, 1), 1, 5, 20, loss_percent=1, backs_off=True),
    Condition("far, Reno", (0.5, 0.1), 3, 50, 50, backs_off=True, rounds=3),
]

# Flower's own work is most of these rounds.
FITTED = [
    Condition("fit: 2 clients", (0.99,) * 2, 0.01, arrays=2, steps=1, rounds=7),
    Condition("fit: 6 clients", (0.99,) * 3, 0.01, arrays=2, per_host=2, steps=1, rounds=6),
    Condition("fit: many arrays", (1,) * 3, 0.2, arrays=40, steps=1),
    Condition("fit: large", (1,) * 3, 30, arrays=2, steps=1),
    Condition("fit: on a link", (1,) * 2, 3, 60, 15, arrays=8, steps=1),
]
