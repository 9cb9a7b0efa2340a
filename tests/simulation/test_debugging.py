"""Prompts, errors that say where, clients' own figures, and the files that an app finds."""

import os
import pstats
import statistics
import subprocess
import sys
from pathlib import Path

import pexpect
import pytest

import e2cfl
from e2cfl.runtime.common.app.working_folder import offer_files, withdraw_files
from tests.study.lab import LEDGER, Lab, figures_of, folder_of

TRAINS = '    time.sleep(run["pause"])\n'


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path, LEDGER)
    yield lab
    lab.close()


def in_a_terminal(lab, *options):
    arguments = [
        "-m",
        "e2cfl",
        "--no-report",
        "simulate",
        "artifacts",
        f"--python={lab.python}",
        "--clients=2",
    ]
    environment = os.environ | lab.environment | {"TERM": "xterm"}
    return pexpect.spawn(sys.executable, [*arguments, *options], cwd=lab.folder, env=environment, timeout=120)


def type_at(terminal, prompt, line):
    terminal.expect_exact(prompt)
    terminal.sendline(line)


def exit_code_of(terminal):
    terminal.expect(pexpect.EOF)
    return terminal.wait()


@pytest.mark.slow
def test_a_breakpoint_gives_a_prompt_in_a_client_and_in_the_server(lab):
    lab.edit("ledger.py", TRAINS, '    if context.node_config["partition-id"] == 1:\n        breakpoint()\n')
    lab.edit("ledger.py", "    files = [", "    breakpoint()\n    files = [")
    terminal = in_a_terminal(lab, "--run-config=rounds=1", "--client-timeout=1")

    type_at(terminal, "(Pdb, server) ", "p run['rounds'] + 41")
    terminal.expect_exact("42")
    type_at(terminal, "(Pdb, server) ", "c")
    type_at(terminal, "(Pdb, client 1) ", "time.sleep(1.5)")
    type_at(terminal, "(Pdb, client 1) ", "next")
    type_at(terminal, "(Pdb, client 1) ", "sorted(content)")
    terminal.expect_exact("['arrays', 'm']")
    type_at(terminal, "(Pdb, client 1) ", "continue")

    terminal.expect_exact("train 2/2")
    assert exit_code_of(terminal) == 0
    done = lab.simulate()
    assert (
        "breakpoint() is skipped" in done.stderr and figures_of(folder_of(done))[0]["train"]["answered"] == 4
    )


@pytest.mark.slow
def test_the_first_error_opens_the_debugger_and_quitting_is_no_success(lab):
    terminal = in_a_terminal(lab, "--run-config=broken=1", "--pdb")
    terminal.expect_exact("LookupError: no examples")
    type_at(terminal, "(Pdb, client 0) ", "p run['broken'] + 41")
    terminal.expect_exact("42")
    type_at(terminal, "(Pdb, client 0) ", "quit")
    assert exit_code_of(terminal) == 130


@pytest.mark.slow
def test_one_process_gives_the_same_figures_and_can_be_profiled(lab):
    lab.edit("ledger.py", '"local": 0', '"local": random.random()')
    lab.edit("ledger.py", '"score": -score', '"score": random.random()')
    lab.edit("ledger.py", "import os\n", "import os\nimport random\nprint('process', os.getpid())\n")
    options = ("--seed=1", "--run-config=evaluates=true")
    done = lab.simulate("--single-process", *options)

    assert done.stderr.count("| process") == 1
    assert figures_of(folder_of(done)) == figures_of(folder_of(lab.simulate(*options)))
    profile, script = lab.folder / "profile", folder_of(done) / "flower/debug.py"
    subprocess.run([lab.python, "-m", "cProfile", "-o", profile, script], check=True, timeout=120)
    calls = {
        name: each[0]
        for (file, _, name), each in pstats.Stats(str(profile)).stats.items()
        if file == str(lab.artifacts / "ledger.py")
    }
    assert (calls["main"], calls["train"]) == (1, 12)


@pytest.mark.slow
def test_errors_and_prints_say_where_they_come_from_and_each_clients_figures_are_kept(lab):
    (lab.artifacts / "data").mkdir()
    (lab.artifacts / "data/x.csv").write_text("10")
    (lab.artifacts / "model.txt").write_text("mine")
    figure = 'float(Path("data/x.csv").read_text()) * context.node_config["partition-id"]'
    lab.edit("ledger.py", '"local": 0', f'"loss": {figure}')
    lab.edit("ledger.py", TRAINS, '    print("hello", end="")\n    Path("model.txt").write_text("trained")\n')
    lab.study(
        clients=12, fixed={"run_config.evaluates": True, "run_config.broken": 1}, metric="loss_worst_tenth"
    )

    assert (
        "seed-0: 1 client failed in round 1 (client 0): LookupError: no examples (at artifacts/ledger.py:26)"
        in lab.sweep().stderr
    )

    run = e2cfl.load(lab.attempts[0])
    assert [row["value"] for row in run.clients if row["round"] == 3] == [10 * n for n in range(12)]
    assert float(lab.rows("table.csv")[0]["mean"]) == 105
    assert run.rounds[0]["evaluate.loss_spread"] == pytest.approx(10 * statistics.stdev(range(12)))
    assert (lab.output / "report-files/evaluate-loss-of-clients.svg").exists()
    assert "[client 11] hello\n" in (run.folder / "logs/simulation.log").read_text()
    assert [(each / "model.txt").read_text() for each in (lab.artifacts, run.folder)] == ["mine", "trained"]
    assert not (run.folder / "data").exists()
    (lab.artifacts / "data/x.csv").write_text("20")
    assert lab.call().table[0]["mean"] == 210


def test_a_working_folder_shows_the_apps_files_and_keeps_what_is_written(tmp_path):
    app, working = tmp_path / "project", tmp_path / "working"
    sizes = {"app/own.csv": 1, "data/large.npy": 2 * 10**6, "out/model.pt": 2 * 10**6, "key.json": 1}
    for name, size in sizes.items():
        (app / name).parent.mkdir(parents=True, exist_ok=True)
        (app / name).write_bytes(b"0" * size)

    offer_files(app, working, private=[Path("key.json")])
    assert {name: (working / name).stat().st_size for name in sizes} == sizes
    assert (working / "app/key.json").exists()
    assert [name for name in sizes if (working / name).is_symlink()] == ["data/large.npy", "key.json"]
    for name in ("out/model.pt", "data/cache.npy"):
        (working / name).write_text("new")
    withdraw_files(working)

    assert sorted(str(each.relative_to(working)) for each in working.rglob("*.*")) == [
        "data/cache.npy",
        "out/model.pt",
    ]
    assert {str(each.relative_to(app)): each.stat().st_size for each in app.rglob("*.*")} == sizes
