"""The search, on a backend that answers at once."""

import json
import sys
import threading
import time

import pytest

from e2cfl import E2cflError
from e2cfl.backends.base import Backend, record_inputs, record_spec
from e2cfl.checks.study import check_study
from e2cfl.results.folder import Results
from e2cfl.results.simulation import SimulationEntry
from e2cfl.runtime.common.formats.round_log import append_round
from e2cfl.study.best import write_best
from e2cfl.study.folder import SweepFolder
from e2cfl.study.search import Search
from e2cfl.study.sweep import Sweep
from tests.study.lab import LEDGER

STOPS = 99


class Parabola(Backend):
    """The accuracy is highest at a gain of 3. A gain below 0 fails."""

    def __init__(self, progress, slots):
        super().__init__(progress)
        self.slots, self.begun, self._ended, self._lock = slots, [], 0, threading.Lock()

    def start(self, runs):
        pass

    def run(self, spec, attempt, progress):
        with self._lock:
            self.begun.append((spec.run_config["gain"], spec.run_config["rounds"], spec.seed, self._ended))
        results = Results.begin(attempt.folder, LEDGER, None, 1)
        record_spec(results, spec, attempt, "simulated")
        record_inputs(results, spec)
        results.manifest.simulation = SimulationEntry(engine="", flower="", clients=1, seed=0, run_config={})
        with results.phase("simulate"):
            time.sleep(0.01)
            if (gain := spec.run_config["gain"]) < 0:
                raise E2cflError("it diverged")
            if gain == STOPS:
                raise KeyboardInterrupt
            for number in (1, 2, 3):
                stage = {"asked": 1, "answered": 1, "metrics": {}}
                line = {
                    "round": number,
                    "started": 0,
                    "seconds": 1,
                    "train": stage,
                    "evaluate": stage,
                    "errors": [],
                }
                append_round(
                    attempt.folder / "metrics.jsonl",
                    line := line | {"server_metrics": {"accuracy": -((gain - 3) ** 2)}},
                )
                if attempt.should_stop and attempt.should_stop(line):
                    results.manifest.trials[0].pruned = True
                    raise KeyboardInterrupt
        results.finish()
        with self._lock:
            self._ended += 1


@pytest.fixture
def search(tmp_path):
    def run(ranges, trials, slots=1, seeds=(0,), pruning=False):
        keys = {
            "metric": "accuracy",
            "direction": "maximize",
            "trials": trials,
            "ranges": ranges,
            "pruning": pruning,
        }
        study = {
            "app": str(LEDGER),
            "clients": 1,
            "seeds": seeds,
            "search": keys,
            "simulate": {"python": sys.executable},
        }
        (tmp_path / "study.yaml").write_text(json.dumps(study))
        design, folder = check_study(tmp_path / "study.yaml")[0], SweepFolder(tmp_path / "results")
        with folder.locked():
            sweep, backend = Sweep(design, folder), Parabola(design.request.progress, slots)
            sweep.begin([planner := Search(sweep, {})])
            sweep.run([planner], backend)
            write_best(design, [planner], folder.path)
        return backend.begun, planner.winner, [each.status for each in folder.index.trials]

    return run


@pytest.mark.parametrize("slots", [1, 8])
@pytest.mark.parametrize(
    ("ranges", "trials", "settings"),
    [
        ({"run_config.gain": [1, 1.0, 2]}, 6, 2),
        (
            {
                "run_config.gain": {"low": 0, "high": 1, "step": 0.5},
                "run_config.rounds": {"low": 1, "high": 2},
            },
            99,
            6,
        ),
        ({"run_config.gain": list(range(14))}, 13, 13),
    ],
)
def test_no_setting_runs_twice(search, slots, ranges, trials, settings):
    begun, _, statuses = search(ranges, trials, slots, seeds=[0, 1])
    assert len({each[:3] for each in begun}) == len(begun) == len(statuses) == 2 * settings
    assert search(ranges, trials, slots, seeds=[0, 1])[0] == []


def test_with_many_slots_it_draws_from_results(search):
    begun, winner, _ = search({"run_config.gain": {"low": 0, "high": 20}}, 30, slots=32)
    assert min(ended for *_, ended in begun[10:]) >= 10
    misses = [sorted(abs(gain - 3) for gain, *_ in part) for part in (begun[:10], begun[10:])]
    assert misses[1][10] < misses[0][5] and winner.value == pytest.approx(
        -(min(misses[0][0], misses[1][0]) ** 2)
    )


def test_pruned_trials_run_whole_once_pruning_is_off(search):
    ranges = {"run_config.gain": [3, 2, 4, 1, 9, 8]}
    assert search(ranges, 6, pruning=True, seeds=[0, 1])[2] == ["succeeded"] * 8 + ["pruned"] * 4
    assert search(ranges, 6, pruning=True, seeds=[0, 1])[0] == []
    begun, _, statuses = search(ranges, 6, seeds=[0, 1])
    assert sorted(each[0] for each in begun) == [8, 8, 9, 9] and {*statuses} == {"succeeded"}


def test_with_no_winner_it_fails(search):
    with pytest.raises(E2cflError, match="no winner"):
        search({"run_config.gain": [-1, -2]}, 2)


def test_no_winner_is_chosen_while_a_setting_is_cut_short(search, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        search({"run_config.gain": [1, STOPS]}, 2)
    (tuning,) = json.loads((tmp_path / "results/e2cfl-sweep.json").read_text())["tunings"]
    assert (tuning["tried"], bool(tuning["chosen"])) == (1, False)
