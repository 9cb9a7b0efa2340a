"""One simulation of a scenario, for `simulate --scenario` and `plan --estimate`."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from e2cfl.checks.links import unknown_app_confs
from e2cfl.flower.app import App, read_app
from e2cfl.flower.entry import app_of
from e2cfl.flower.from_scenario import clients_of, only_entry, run_config_of
from e2cfl.flower.simulated_hosts import left_out, simulated_hosts
from e2cfl.progress import Progress
from e2cfl.scenario.flower import FlowerSection
from e2cfl.scenario.load import Scenario
from e2cfl.scenario.problems import raise_on_errors


@dataclass(frozen=True)
class ScenarioSimulation:
    scenario: Scenario
    app_conf: str | None
    app: App
    flower: FlowerSection
    clients: int

    @classmethod
    def of(cls, scenario: Scenario, folder: Path, app_conf: str | None) -> "ScenarioSimulation":
        """`folder` is the artifacts folder, or the app's own within it."""
        entry = only_entry(scenario)
        raise_on_errors(unknown_app_confs(scenario, [app_conf] if app_conf else []))
        # Its mistakes show before an environment is made.
        simulated_hosts(scenario, app_conf)
        flower = entry.section.flower
        assert flower
        is_the_app = (folder / "pyproject.toml").exists() and not (folder / flower.app).is_dir()
        app = read_app(folder) if is_the_app else app_of(flower, folder)
        return cls(scenario, app_conf, app, flower, clients_of(scenario, entry))

    def overrides(self, clients: int, run_config: Mapping[str, Any]) -> dict[str, Any]:
        entry = only_entry(self.scenario)
        config = self.app.typed(run_config_of(self.scenario, entry, self.app_conf, clients, run_config))
        named = {"app_conf": self.app_conf} if self.app_conf else {}
        return named | {f"run_config.{key}": value for key, value in config.items()}

    def tell(self, progress: Progress) -> None:
        for warning in (*self.scenario.problems, *self.scenario.links_of(self.app_conf)[1]):
            progress.warn(f"{warning.position}: {warning.message}")
        if self.scenario.app_confs and not self.app_conf:
            progress.warn(f"no app_conf is in force: --app_conf takes {', '.join(self.scenario.app_confs)}")
        progress.note(f"Left out of the simulation: {'; '.join(left_out(self.scenario, self.app_conf))}")
