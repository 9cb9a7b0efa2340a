"""Whatever has happened to a sweep, its table is that of a fresh one."""

import json
import os
import random
import shutil
import signal
import statistics
import time

import pytest

from tests.e2e.project import eventually

pytestmark = pytest.mark.slow


class History:
    def __init__(self, lab, seed):
        self.lab, self.chance = lab, random.Random(seed)
        self.gains, self.seeds, self.scale, self.offset = [1.0], [0, 1], 1, 0

    def write_study(self):
        fixed = {"run_config.pause": 0.03}
        self.lab.study(clients=2, vary={"run_config.gain": self.gains}, seeds=self.seeds, fixed=fixed)

    def add_a_value(self):
        self.gains.append(max(self.gains) + 0.5)

    def replace_a_seed(self):
        self.seeds = [self.chance.choice(self.seeds), max(self.seeds) + 1]

    def edit_the_code(self):
        self.lab.edit("ledger.py", f"SCALE = {self.scale}", f"SCALE = {3 - self.scale}")
        self.scale = 3 - self.scale

    def edit_the_data(self):
        self.offset += 1
        (self.lab.artifacts / "offset.txt").write_text(str(self.offset))

    def take_notes(self):
        name = self.chance.choice(["NOTES.md", "todo.txt", "plot.py", "loss.png", "table.csv"])
        (self.lab.artifacts / name).write_text(str(self.chance.random()))

    def damage_a_trial(self):
        folder = self.lab.output / self.chance.choice(self.lab.rows())["folder"]
        file = folder / "metrics.jsonl"
        text = file.read_text()
        self.chance.choice(
            [
                file.unlink,
                lambda: file.write_text(text.partition("\n")[0] + "\n"),
                lambda: file.write_text(text.replace('"accuracy": ', '"accuracy": 1')),
                lambda: (folder / "manifest.json").write_text("{"),
                lambda: shutil.rmtree(folder),
            ]
        )()

    def kill_a_sweep(self):
        self.edit_the_data()
        pattern = "trials/*/*/flower/checkpoint.zip"
        before, process = {*self.lab.output.glob(pattern)}, self.lab.start("sweep", "study.yaml")
        eventually(lambda: {*self.lab.output.glob(pattern)} - before)
        time.sleep(self.chance.uniform(0, 0.1))
        os.killpg(process.pid, self.chance.choice([signal.SIGKILL, signal.SIGINT]))
        process.wait(60)
        eventually(lambda: not self.lab.processes())

    def edit_during_a_sweep(self):
        self.replace_a_seed()
        self.write_study()
        before, process = self.lab.attempts, self.lab.start("sweep", "study.yaml")
        eventually(lambda: self.lab.attempts != before)
        expected = self.by_hand()
        self.edit_the_code()
        self.lab.finish(process)
        assert table_of(self.lab.rows("report-files/summary.csv")) == pytest.approx(expected)

    def by_hand(self):
        runs = [[3 * gain * self.scale + seed + self.offset for seed in self.seeds] for gain in self.gains]
        return [
            figure for each in runs for figure in (len(each), statistics.mean(each), statistics.stdev(each))
        ]


def table_of(rows):
    return [float(row[f"server.accuracy_{part}"]) for row in rows for part in ("runs", "mean", "deviation")]


def recomputed(folder):
    """From the raw rounds of a fresh sweep, whose folder holds no other runs."""
    lasts = {}
    for file in folder.glob("trials/*/*/metrics.jsonl"):
        gain = json.loads(file.with_name("manifest.json").read_text())["simulation"]["run_config"]["gain"]
        lasts.setdefault(gain, []).append(
            json.loads(file.read_text().splitlines()[-1])["server_metrics"]["accuracy"]
        )
    return [
        f
        for _, each in sorted(lasts.items())
        for f in (len(each), statistics.mean(each), statistics.stdev(each))
    ]


@pytest.mark.parametrize("seed", range(int(os.environ.get("E2CFL_HISTORIES", "1"))))
def test_the_table_is_that_of_a_fresh_sweep(ledger, seed):
    history = History(ledger, seed)
    steps = [history.add_a_value, history.replace_a_seed, history.edit_the_code, history.edit_the_data]
    steps += [history.take_notes, history.damage_a_trial, history.kill_a_sweep, history.edit_during_a_sweep]
    history.write_study()
    ledger.call()

    for number, step in enumerate(history.chance.sample(steps, len(steps))):
        before = ledger.attempts
        step()
        history.write_study()
        table = table_of(ledger.call().summary)

        fresh = recomputed(ledger.call(output=f"fresh-{number}").folder)
        assert table == pytest.approx(fresh) and table == pytest.approx(history.by_hand()), step.__name__
        assert step != history.take_notes or ledger.attempts == before
