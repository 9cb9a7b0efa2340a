"""The project that `e2cfl init --template baselines` writes, on a few made-up images."""

import gzip
import json
import re
from pathlib import Path

import numpy as np
import pytest
import yaml

from tests.e2e.tutorial.packages import examples_python

CHECKOUT = Path(__file__).parents[2]
TELL_OF_GROUPS = """
from e2cfl_runtime.pytorch import together

train_stack = together._train_stack
together._train_stack = lambda tasks: print("a stack of", len(tasks)) or train_stack(tasks)
"""


@pytest.fixture
def settings(project):
    project.run("init", "--template", "baselines")
    (folder := project.folder / "images").mkdir()
    labels = np.arange(400, dtype=np.uint8) % 10
    pixels = np.random.default_rng(0).integers(100, size=(400, 28, 28), dtype=np.uint8)
    pixels[range(400), 2 * labels] = 255
    for split in ("train", "t10k"):
        (folder / f"{split}-images-idx3-ubyte.gz").write_bytes(gzip.compress(bytes(16) + pixels.tobytes()))
        (folder / f"{split}-labels-idx1-ubyte.gz").write_bytes(gzip.compress(bytes(8) + labels.tobytes()))
    return {"data-dir": str(folder), "method": "scaffold", "momentum": 0.5, "num-server-rounds": 3}


def run_config(settings):
    return "--run-config=" + " ".join(f"{name}={json.dumps(value)}" for name, value in settings.items())


def simulate(project, *options):
    done = project.run("simulate", f"--python={examples_python()}", "--workers=1", *options)
    return project.folder / done.stdout.strip()


def losses(results):
    (file,) = results.rglob("metrics.jsonl")
    return [json.loads(line)["server_metrics"]["loss"] for line in file.read_text().splitlines()]


def test_its_studies_name_its_own_app_and_every_method(project, settings):
    project.run("validate", "--strict", "scenario/study.yaml", "scenario/niid-bench.yaml")
    study = yaml.safe_load((project.scenario / "study.yaml").read_text())
    files = {file.stem for file in (project.scenario / study["app"]).glob("baselines/methods/[a-z]*.py")}
    assert {method["fixed"]["run_config.method"] for method in study["methods"].values()} == files


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_batched_and_resumed_gives_what_one_by_one_gives(project, settings):
    with (project.artifacts / "baselines/client_app.py").open("a") as file:
        file.write(TELL_OF_GROUPS)
    first = settings | {"batching": "always", "num-server-rounds": 2}
    begun = simulate(project, "artifacts", "--clients=12", run_config(first))
    batched = simulate(project, f"--resume={begun}", run_config({"num-server-rounds": 3}))
    plain = simulate(project, "artifacts", "--clients=12", run_config(settings | {"batching": "never"}))

    assert "a stack of" in (batched / "logs/simulation.log").read_text()
    assert "a stack of" not in (plain / "logs/simulation.log").read_text()
    assert losses(batched) == pytest.approx(losses(plain), rel=1e-5)
    assert losses(plain) == sorted(losses(plain), reverse=True)


@pytest.mark.slow
@pytest.mark.timeout(1800)
def test_the_manuals_own_method_runs_alike_on_hosts_and_in_a_simulation(project, settings):
    manual = (CHECKOUT / "docs/baselines.md").read_text()
    ((name, code),) = re.findall(r"(?s)```python\n# (artifacts/baselines/methods/\w+\.py)\n(.*?)```", manual)
    (project.folder / name).write_text(code)
    python, settings = examples_python(), settings | {"method": Path(name).stem}
    # The first entry installs the real images.
    _, entry = yaml.safe_load((project.scenario / "workflow.yaml").read_text())
    entry["flower"] |= {"python": str(python), "run_config": settings}
    (project.scenario / "workflow.yaml").write_text(yaml.safe_dump([entry]))
    project.run("deploy", "--mount", settings["data-dir"], "--mount", python.parents[1], "--destroy")
    simulated = simulate(project, "artifacts", "--clients=2", run_config(settings))

    assert len(losses(simulated)) == 3
    assert losses(project.results) == pytest.approx(losses(simulated), rel=1e-5)
    assert list(project.results.rglob("final_model.pt"))
