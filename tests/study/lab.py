"""A researcher's folder: the app, a study, and the commands run in it."""

import csv
import json
import shutil
from pathlib import Path

import yaml

import e2cfl
from tests.e2e.project import Project
from tests.e2e.tutorial.packages import flower_python

APP = Path(__file__).with_name("app")
LEDGER = APP.with_name("ledger")
LAYERS = """
layers:
  - {name: cloud, services: [{name: Server}]}
  - {name: edge, services: [{name: Client}]}
"""


class Lab(Project):
    def __init__(self, folder, app=APP):
        super().__init__(folder)
        shutil.copytree(app, self.artifacts, ignore=shutil.ignore_patterns("__pycache__"))
        self.python = flower_python("1.42.0")
        self.output = folder / "study-results"
        self.environment["CUDA_VISIBLE_DEVICES"] = ""

    def study(self, **keys):
        keys = {"app": "artifacts", "clients": 4, "simulate": {"python": str(self.python)}} | keys
        (self.folder / "study.yaml").write_text(yaml.safe_dump(keys, sort_keys=False))
        return self

    def call(self, **keywords):
        """Run the study through the API, which spares a Python's start."""
        return e2cfl.sweep(self.folder / "study.yaml", **keywords)

    def edit(self, name, old, new):
        (self.artifacts / name).write_text((self.artifacts / name).read_text().replace(old, new))

    def sweep(self, *options, code=0):
        return self.run("sweep", "study.yaml", *options, code=code, seconds=600)

    def simulate(self, *options, code=0):
        return self.finish(self.start_simulation(*options), code)

    def start_simulation(self, *options):
        return self.start("simulate", self.artifacts, f"--python={self.python}", "--clients=4", *options)

    def rows(self, name="trials.csv", folder=None):
        with ((folder or self.output) / name).open(newline="", encoding="utf-8") as file:
            return list(csv.DictReader(file))

    @property
    def attempts(self):
        return sorted(self.output.glob("trials/*/*/"))


def folder_of(done):
    return Path(done.stdout.strip())


def manifest_of(folder):
    return json.loads((folder / "manifest.json").read_text())


def figures_of(folder):
    """Each round, less its times."""
    lines = map(json.loads, (folder / "metrics.jsonl").read_text().splitlines())
    times = {"started", "seconds", "virtual_started", "virtual_seconds", "resumed"}
    return [{key: each[key] for key in each.keys() - times} for each in lines]


def outcome_of(folder):
    return figures_of(folder), (folder / "model.npy").read_bytes()
