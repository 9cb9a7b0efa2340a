"""Simulated sweeps, through the command line."""

import os
import random
import signal
import statistics
import time
from pathlib import Path

import pytest
import yaml

from tests.e2e.project import eventually
from tests.study.lab import folder_of, manifest_of, outcome_of

pytestmark = pytest.mark.slow

VARY = {"run_config.strategy": ["adam", "avg"], "run_config.lr": ["1e-1", 0.5]}


def without_folders(rows):
    return [row | {"folder": ""} for row in rows]


def test_only_what_is_new_changed_or_failed_runs(lab):
    bad = {"run_config.strategy": "=cmd|x"}
    lab.study(
        vary=VARY, exclude=[{"run_config.lr": 0.1, "run_config.strategy": "avg"}], include=[bad], seeds=[3]
    )
    assert "4 trials under `simulate`, of which 4 to run" in lab.sweep("--dry-run").stdout
    assert not lab.output.exists()

    done = lab.sweep("--paper", code=1)

    rows = lab.rows()
    assert folder_of(done) == lab.output and "no strategy is called =cmd|x" in done.stderr
    assert [
        (row["run_config.strategy"], row["run_config.lr"], row["status"], row["rounds"]) for row in rows
    ] == [
        ("adam", "0.1", "succeeded", "4"),
        ("adam", "0.5", "succeeded", "4"),
        ("avg", "0.5", "succeeded", "4"),
        ("'=cmd|x", "", "failed", ""),
    ]
    alone = folder_of(lab.simulate("--seed=3", "--run-config=strategy=avg"))
    assert outcome_of(lab.output / rows[2]["folder"]) == outcome_of(alone)
    assert float(rows[2]["server.distance"]) == pytest.approx(
        outcome_of(alone)[0][-1]["server_metrics"]["distance"]
    )
    assert [row["round"] for row in lab.rows("rounds.csv")] == list("1234") * 3
    assert (
        "1 failed" in (lab.output / "report.html").read_text() and (lab.output / "paper/table.tex").exists()
    )

    # A key at its default changes no trial, and a log beside the app is none of its files.
    (lab.artifacts / "sweep.log").write_text("noise")
    before = lab.attempts
    lab.study(vary=VARY | {"run_config.rounds": 4}, seeds=[3]).sweep()
    assert len(lab.attempts) == len(before) + 1 and lab.rows()[0]["folder"] == rows[0]["folder"]

    (lab.artifacts / "goal.txt").write_text("-1")
    lab.study(vary={"run_config.lr": 0.5}, seeds=[3])
    assert "Changed since the last trial: goal.txt" in lab.sweep().stderr
    assert lab.rows()[0]["server.distance"] != rows[1]["server.distance"] and {*before} < {*lab.attempts}


def test_killed_at_random_moments_it_ends_as_one_left_alone(lab):
    lab.study(vary={"run_config.lr": [0.2, 0.5]}, fixed={"run_config.pause": 0.1}, seeds=[0, 1]).sweep(
        "-o", "alone"
    )
    chance = random.Random(0)

    def start_and_wait_for_a_checkpoint():
        pattern = "trials/*/*/flower/checkpoint.zip"
        before, process = {*lab.output.glob(pattern)}, lab.start("sweep", "study.yaml")
        eventually(lambda: process.poll() is not None or {*lab.output.glob(pattern)} - before)
        return process

    for number in (signal.SIGKILL, signal.SIGINT, signal.SIGKILL):
        process = start_and_wait_for_a_checkpoint()
        time.sleep(chance.uniform(0, 0.3))
        if process.poll() is None:
            os.killpg(process.pid, number)
        assert process.wait(60) in (0, 130 if number == signal.SIGINT else -9), process.err()
    lab.sweep()

    assert without_folders(lab.rows()) == without_folders(lab.rows(folder=lab.folder / "alone"))
    assert any(manifest_of(lab.output / row["folder"])["trials"][0]["resumes"] for row in lab.rows())
    assert len({row["server.distance"] for row in lab.rows()}) == 4
    eventually(lambda: not lab.processes())


def test_a_second_sweep_on_the_folder_is_refused(lab):
    lab.environment["GATE"] = str(lab.folder / "gate")
    first = lab.study(seeds=0).start("sweep", "study.yaml")
    eventually(lambda: lab.attempts)
    assert "another sweep is at work" in lab.sweep(code=1).stderr
    (lab.folder / "gate").touch()
    lab.finish(first)
    assert len(lab.attempts) == 1


def test_a_search_prunes_goes_on_and_writes_a_study_of_the_best(lab):
    ranges = {"run_config.lr": {"low": "1e-3", "high": 0.9, "log": True}}
    search = {"metric": "distance", "direction": "minimise", "ranges": ranges, "trials": 4}
    keys = {"fixed": {"run_config.strategy": "avg", "run_config.pause": 0.05}}
    lab.study(search=search, **keys).sweep()
    first = lab.rows()
    done = lab.study(search=search | {"trials": 8}, **keys).sweep()

    rows = lab.rows()
    # The first search's winner may have been beaten.
    assert [row | {"stage": ""} for row in rows[:4]] == [row | {"stage": ""} for row in first]
    assert len(lab.attempts) == len({row["run_config.lr"] for row in rows}) == 8
    rates = {
        status: [float(r["run_config.lr"]) for r in rows if r["status"] == status]
        for status in ("succeeded", "pruned")
    }
    assert rates["pruned"] and max(rates["pruned"]) < max(rates["succeeded"])
    assert statistics.mean(int(row["rounds"]) for row in rows if row["status"] == "pruned") < 4
    assert f"Best: run_config.lr={max(rates['succeeded'])}" in done.stderr
    lab.sweep()
    assert lab.rows() == rows and len(lab.attempts) == 8

    (best,) = lab.rows(folder=folder_of(lab.run("sweep", lab.output / "best.yaml")))
    assert best["server.distance"] == min((row["server.distance"] for row in rows), key=float)


def test_each_trial_has_one_of_the_gpus(lab, tmp_path):
    (tmp_path / "nvidia-smi").write_text('#!/bin/sh\necho "0, GPU-a, 900"; echo "1, GPU-b, 900"')
    (tmp_path / "nvidia-smi").chmod(0o755)
    lab.environment |= {"PATH": f"{tmp_path}:{os.environ['PATH']}", "CUDA_VISIBLE_DEVICES": "0,1"}
    lab.study(seeds=[0, 1], fixed={"run_config.rounds": 1}).sweep()
    workers = [manifest_of(each)["simulation"]["workers"] for each in lab.attempts]
    assert sorted([*{worker["gpu"] for worker in each}] for each in workers) == [["0"], ["1"]]


def test_the_worked_study_runs_with_each_strategy(lab):
    shipped = Path(__file__).parents[2] / "scenarios/label_skew/study.yaml"
    keys = yaml.safe_load(shipped.read_text()) | {"seeds": 0, "scenario": str(shipped.parent)}
    keys |= {"app": str(shipped.parent / keys["app"]), "exclude": {"run_config.alpha": 0.1}, "search": None}
    keys["methods"] = {name: {"fixed": each["fixed"]} for name, each in keys["methods"].items()}
    short = {"num-server-rounds": 6, "examples": 10_000, "cache-dir": str(lab.folder / "images")}
    lab.study(**keys, fixed={"run_config": short}).sweep()
    accuracies = {float(row["server.accuracy"]) for row in lab.rows()}
    assert len(accuracies) == 3 and min(accuracies) > 0.55 and "server.val_accuracy" in lab.rows()[0]
