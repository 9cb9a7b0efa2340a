"""One scenario with devices, rehearsed and simulated."""

import csv
import json
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import e2cfl
from tests.e2e.flower import federation
from tests.e2e.tutorial.packages import flower_python

pytestmark = pytest.mark.slow
DEVICES = {
    "Slow": {"speed": {"uniform": [0.1, 0.2]}, "busy_watts": 2},
    "Flaky": {"dropout": 0.5, "notice_seconds": 1},
    "Away": {"availability": {"trace": "away.csv"}},
}


def rows(results, name):
    with (results / "flower" / name).open() as file:
        return list(csv.DictReader(file))


def test_a_rehearsal_has_the_simulations_draws_and_measures_the_same_table(project):
    federation.write(project, run_config={"clients": 2, "rounds": 4})
    file = project.scenario / "layers_services.yaml"
    layers = yaml.safe_load(file.read_text())
    layers["layers"][1]["services"] = [{"name": "Client", "device": each} for each in DEVICES.values()]
    file.write_text(yaml.safe_dump(layers))
    (project.scenario / "away.csv").write_text("client,start,end\na,9000,9999\n")
    (client,) = project.artifacts.glob("*/client_app.py")
    client.write_text(client.read_text().replace("    seen = ", "    time.sleep(0.2)\n    seen = "))
    project.run("deploy", "--seed", "5", "--destroy")
    options = f"--scenario={project.scenario}", f"--python={flower_python('1.42.0')}", "--seed=5"
    command = [
        sys.executable,
        "-m",
        "e2cfl",
        "simulate",
        project.artifacts,
        *options,
        "-o",
        project.scenario.parent,
    ]
    simulated = Path(
        subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, timeout=240).stdout.strip()
    )

    assert rows(project.results, "devices.csv") == rows(simulated, "devices.csv")
    measured, predicted = (
        {(row["round"], row["device"]): row for row in rows(each, "clients.csv")}
        for each in (project.results, simulated)
    )
    same = "client", "message", "outcome", "bytes_down"
    assert {key: [*map(row.get, same)] for key, row in measured.items()} == {
        key: [*map(row.get, same)] for key, row in predicted.items()
    }
    assert {(row["client"], row["outcome"]) for row in measured.values()} == {
        ("0", "answered"),
        ("1", "answered"),
        ("1", "dropped"),
    }
    speed = float(rows(simulated, "devices.csv")[0]["speed"])
    for row in measured.values():
        if row["client"] == "0":
            assert float(row["computing_seconds"]) >= 0.19 / speed and float(row["upload_seconds"]) > 0
            assert float(row["joules"]) == pytest.approx(2 * float(row["computing_seconds"]), abs=0.001)
        assert row["outcome"] != "dropped" or float(row["waited_seconds"]) >= 1

    # The server waited for the slow device in every round, and that is no work of its own.
    calibration = json.loads((project.results / "flower/calibration.json").read_text())
    assert calibration["server_app_seconds"] < 0.1 / speed

    page = e2cfl.report(simulated, project.results, output=project.scenario.parent / "both.html")
    compared = list(csv.DictReader((page.parent / "both-files/predicted-rounds.csv").open()))
    assert [float(row["measured_seconds"]) for row in compared] == [
        each["seconds"] for each in federation.metrics(project)
    ]
