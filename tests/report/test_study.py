"""A sweep's page, tables, figures and exports, from made-up runs."""

import csv
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from click.testing import CliRunner

import e2cfl
from e2cfl.cli.main import cli
from e2cfl.reporting.study.curves import charts_of
from e2cfl.reporting.study.latex import escaped
from e2cfl.results.sweep import SWEEP, Goal, SweepIndex, SweepTrial
from tests.report.folders import MARKUP, Folder

NAMES = ["[a]_b & 50% #1 $x^2$ {~}\\", '*"é" λ≤β --中', MARKUP]
CURVES = [[[0.2, 0.6, 0.8], [0.4, 0.4, 0.6], [0.6, 0.8, 1.0]], [[0.1, 0.2, 0.3]] * 2, []]


@pytest.fixture
def sweep(tmp_path):
    index = SweepIndex(name="a study", keys=["run_config.name"], goal=Goal(target=0.6))
    for number, (name, curves) in enumerate(zip(NAMES, CURVES, strict=True)):
        for seed in range(3):
            has_failed = seed >= len(curves)
            folder = Folder(tmp_path / f"trials/{number}-{seed}/1", hosts=0)
            folder.train([9.0] if has_failed else curves[seed], seconds=2, metric="top_1 accuracy").simulate(
                [1], seed
            )
            file = folder.path / "metrics.jsonl"
            file.write_text(
                file.read_text().replace('"errors"', '"bytes_down": 600, "bytes_up": 400, "errors"')
            )
            trial = SweepTrial(name=f"{number}-{seed}", settings={"run_config.name": name}, seed=seed)
            trial.folder, trial.status = f"trials/{trial.name}/1", "failed" if has_failed else "succeeded"
            trial.error = "no <b>disk</b>" * has_failed
            index.trials.append(trial)
    (tmp_path / SWEEP).write_text(index.model_dump_json())
    return tmp_path


def run(*arguments):
    result = CliRunner().invoke(cli, [*map(str, arguments)])
    assert result.exit_code == 0, result.output
    return result.stdout


def rows(file):
    with file.open(newline="", encoding="utf-8") as stream:
        return list(csv.DictReader(stream))


def test_the_table_averages_the_runs_that_succeeded_and_counts_the_others(sweep):
    run("report", sweep, "--paper")

    assert [list(row.values())[1:] for row in rows(sweep / "report-files/table.csv")] == [
        ["3", "0.800 ± 0.200", "2.00 ± 1.00", "4.00 ± 2.00", "1.20 ± 0.60", "0.800 ± 0.400"],
        ["2 (1 failed)", "0.300 ± 0.000", *["reached by 0 of 3"] * 4],
        ["0 (3 failed)", "", "", "", "", ""],
    ]
    assert [row["server.top_1 accuracy"] for row in rows(sweep / "trials.csv")][3:6] == ["0.3", "0.3", ""]
    page = (sweep / "report.html").read_text()
    assert "4 failed" in page and "no &lt;b&gt;disk" in page and "<img" not in page
    figures = sorted(sweep.glob("paper/*.pdf"))
    assert [file.stem.rpartition("-")[2] for file in figures] == ["bytes", "round", "time"]
    assert (
        re.search(rb"/MediaBox \[ 0 0 234 ", figures[0].read_bytes())
        and b"/Type3" not in figures[0].read_bytes()
    )
    assert r"$0.800 \pm 0.200$" in (sweep / "paper/table.tex").read_text(encoding="ascii")


def test_seeds_that_change_nothing_are_warned_of(sweep):
    run("report", sweep)
    assert "Every seed gave the same" not in (sweep / "report.html").read_text()
    for seed in (1, 2):
        shutil.copy(sweep / "trials/0-0/1/metrics.jsonl", sweep / f"trials/0-{seed}/1")
    run("report", sweep)
    assert "Every seed gave the same" in (sweep / "report.html").read_text()


def test_names_reach_latex_as_text():
    assert (
        escaped(NAMES[0])
        == r"{}[a]\_b \& 50\% \#1 \$x\textasciicircum{}2\$ \{\textasciitilde{}\}\textbackslash{}"
    )
    assert escaped("é λ-1 中").startswith(r"\'{e} $\lambda$-1 \protect\makebox")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex and booktabs")
def test_the_table_compiles(sweep):
    run("report", sweep, "--paper")
    every = " ".join(escaped(chr(code)) for code in (*range(1, 0x530), *range(0x2000, 0x2300)))
    document = (
        r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{table}\par %s\end{document}"
    )
    (sweep / "paper/all.tex").write_text(document % every.replace(" ", "\n"))
    command = ["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all"]
    done = subprocess.run(command, cwd=sweep / "paper", capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout[-2000:]


def test_every_band_is_one_deviation(sweep):
    study = e2cfl.load(sweep)
    chart = next(charts_of(study.figures(Goal()))).chart
    assert chart.curves[0].samples[-1] == pytest.approx((3, 0.8, 0.6, 1.0))


def test_plain_results_folders_give_a_paper_too_and_an_unknown_metric_is_named(sweep):
    folders = sorted(sweep.glob("trials/0-*/1"))
    assert run("report", *folders, "--paper").splitlines()[-1].endswith("paper/table.tex")
    assert r"$0.800 \pm 0.200$" in (folders[-1] / "paper/table.tex").read_text()
    assert (
        "did you mean 'server.top_1"
        in CliRunner().invoke(cli, ["report", str(sweep), "--metric=top_1 acuracy"]).stderr
    )


@pytest.mark.slow
def test_both_trackers_read_back_what_was_exported_twice(sweep, no_route):
    def export(tracker):
        command = [sys.executable, "-m", "e2cfl", "export", sweep, "--to", tracker]
        return subprocess.run(command, capture_output=True, text=True, check=True, timeout=200).stdout.strip()

    assert export("mlflow") == export("mlflow") == f"sqlite:///{sweep}/mlflow.db"
    with closing(sqlite3.connect(sweep / "mlflow.db")) as database:
        live = "from runs where lifecycle_stage = 'active'"
        assert dict(database.execute(f"select status, count(*) {live} group by 1")) == {
            "FINISHED": 5,
            "FAILED": 4,
        }
        first = f"select run_uuid {live} and name = '0-0'"
        query = f"select value from metrics where key like 'server.%' and run_uuid = ({first}) order by step"
        assert [value for (value,) in database.execute(query)] == CURVES[0][0]

    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    export("tensorboard")
    events = (
        EventAccumulator(f"{export('tensorboard')}/a_study/0-0").Reload().Scalars("server/top_1 accuracy")
    )
    assert [(each.step, round(each.value, 6)) for each in events] == [*enumerate(CURVES[0][0], 1)]
