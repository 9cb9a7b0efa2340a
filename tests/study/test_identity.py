"""What makes a finished trial run again, and which runs are repeats."""

import os
from pathlib import Path

import pytest

import e2cfl
from e2cfl.progress import Progress
from e2cfl.results.manifest import Manifest
from e2cfl.runs import inputs
from e2cfl.runs.dependence import changed_files, inputs_of
from e2cfl.runs.outside import OutsideData
from e2cfl.runs.snapshot import Snapshot

SOURCE = """
'''See NOTES.md.'''
import helper
prompt = open(f"prompts/{name}").read()
masks = glob("*.png")
"""


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.mark.parametrize(
    ("name", "counts_if_reads_are_seen", "counts_otherwise"),
    [
        ("app.py", True, True),
        ("helper.py", True, True),
        ("part-1.bin", True, True),
        ("part-2.bin", True, True),
        ("prompts/new.md", True, True),
        ("mask.png", True, True),
        ("chosen.md", True, True),
        ("unread.csv", False, True),
        ("plot.py", False, True),
        ("NOTES.md", False, False),
        ("lab notes.txt", False, False),
        ("analysis.ipynb", False, False),
        ("paper/figure.pdf", False, False),
        ("other-study.yaml", False, False),
    ],
)
def test_which_files_count(tmp_path, name, counts_if_reads_are_seen, counts_otherwise):
    write(tmp_path, {"app.py": SOURCE, "part-1.bin": "", "unread.csv": ""})
    settings, before = {"run_config.file": "chosen.md"}, Snapshot(None, tmp_path)
    seen = {tmp_path / "app.py", tmp_path / "part-1.bin"}
    manifests = [
        Manifest.model_construct(inputs=inputs_of(before, settings, read), saw_reads=bool(read))
        for read in (seen, None)
    ]

    write(tmp_path, {name: SOURCE + "# edited"})

    verdicts = [bool(changed_files(each, Snapshot(None, tmp_path), settings)) for each in manifests]
    assert verdicts == [counts_if_reads_are_seen, counts_otherwise]


def test_a_large_file_is_hashed_once_until_it_changes(tmp_path, monkeypatch):
    (file := tmp_path / "data.bin").write_bytes(bytes(6 * 10**6))
    hashed = []
    monkeypatch.setattr(inputs, "_SETTLED_SECONDS", -1)
    monkeypatch.setattr(inputs, "file_digest", lambda each: hashed.append(each) or str(len(hashed)))
    hashes = [Snapshot(None, tmp_path).inputs[0].entry.sha256 for _ in range(2)]
    dates = file.stat()
    file.write_bytes(b"1" * 6 * 10**6)
    os.utime(file, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert [*hashes, Snapshot(None, tmp_path).inputs[0].entry.sha256] == ["1", "1", "2"]


def test_a_snapshot_keeps_edits_out_reaches_its_neighbours_and_returns_outputs(tmp_path, monkeypatch):
    write(tmp_path, {"app/code.py": "old", "app/large.bin": "x" * 100, "data/a.csv": "1"})
    monkeypatch.setattr("e2cfl.runs.snapshot.MOST_COPIED_BYTES", 50)
    files = Snapshot(None, tmp_path / "app")
    with files.copied(Progress()):
        copy = files.place_of(tmp_path / "app")
        write(tmp_path, {"app/code.py": "new", "app/large.bin": "y"})
        write(copy, {"cache/model.pt": "weights"})
        assert [(copy / name).read_text() for name in ("code.py", "../data/a.csv")] == ["old", "1"]
        assert [each.entry.path for each in files.edited()] == ["large.bin"]
    assert [(tmp_path / "app" / name).read_text() for name in ("code.py", "cache/model.pt")] == [
        "new",
        "weights",
    ]
    assert not copy.exists() and (tmp_path / "data/a.csv").exists()


@pytest.mark.slow
def test_only_what_can_change_a_figure_runs_a_trial_again(ledger):
    outside = ledger.folder / "outside.txt"
    outside.write_text("0")

    def runs(**options):
        before, simulate = len(ledger.attempts), {"python": str(ledger.python)} | options
        vary = {"run_config.data": str(outside), "run_config.gain": 1}
        ledger.study(
            clients=1, vary=vary, include={"run_config.data": str(outside)}, simulate=simulate
        ).call()
        return len(ledger.attempts) - before

    assert [runs(), runs(parallel=1, workers=1), runs(client_timeout=60), runs(client_timeout=3600)] == [
        1,
        0,
        1,
        0,
    ]
    write(ledger.artifacts, {"notes.txt": "", "plot.py": "", "results.csv": ""})
    assert runs() == 0
    write(ledger.artifacts, {"extra/read.md": "10"})
    assert runs() == 1
    write(ledger.artifacts, {"extra/read.md": "20"})
    outside.write_text("0.5")
    assert runs() == 1 and float(ledger.rows()[0]["server.accuracy"]) == 23.5
    outside.write_text("0.25")
    assert runs() == 1


@pytest.mark.slow
def test_runs_on_other_data_are_not_averaged_and_a_resume_notices_other_code(ledger):
    def simulate(**keywords):
        return e2cfl.simulate(ledger.artifacts, clients=1, python=ledger.python, report=False, **keywords)

    runs = [simulate(seed=0), simulate(seed=0)]
    write(ledger.artifacts, {"NOTES.md": "tried seed 0"})
    runs.append(simulate(seed=1, run_config={"seed": 1}))
    write(ledger.artifacts, {"offset.txt": "10"})
    runs.append(simulate(seed=2))
    with pytest.raises(e2cfl.E2cflError, match=r"offset\.txt changed since"):
        simulate(resume=runs[0].folder, run_config={"rounds": 4})
    runs.append(simulate(resume=runs[0].folder, run_config={"rounds": 4}, resume_anyway=True))

    page = e2cfl.report(*runs, output="all.html")

    rows = ledger.rows("summary.csv", Path(f"{page.stem}-files"))
    assert [(row["succeeded"], row["server.accuracy_mean"]) for row in rows] == [
        ("2", "3.5"),
        ("1", "13"),
        ("1", "14"),
    ]
    (change,) = runs[-1].manifest.trials[0].changes
    hashes = [
        each.sha256
        for run in (runs[0], runs[-1])
        for each in run.manifest.inputs
        if each.path == "offset.txt"
    ]
    assert change["files"] == {"artifacts/offset.txt": hashes}


def test_data_outside_the_app_counts_unless_the_trials_wrote_it(tmp_path):
    write(tmp_path, {"app/a.py": "", "data/old.csv": "1", "out/model": ""})
    data, settings = (
        tmp_path / "data",
        {"run_config.root": "../data", "run_config.out-dir": str(tmp_path / "out")},
    )
    first = OutsideData(tmp_path / "app")
    assert first.named_by(settings, ["/tmp", "/proc/meminfo", "/no/such", "../", str(data)]) == [
        "../data",
        str(data),
    ]

    def next_commands_digest():
        later = OutsideData(tmp_path / "app")
        later.written = first.written
        return later.digest_of("../data")

    before = first.digest_of("../data")
    write(data, {"download.bin": "x", "old.lock": ""})
    assert first.note_changes(["../data"]) == [] and next_commands_digest() == before
    write(data, {"download.bin": "another"})
    assert next_commands_digest() != before

    write(data, {"old.csv": "22"})
    os.utime(data / "old.csv", (2e9, 1e9))
    assert first.note_changes(["../data"]) == [str(data / "old.csv")]


@pytest.mark.slow
def test_what_the_app_writes_beside_itself_runs_nothing_again_and_data_in_its_cache_does(ledger):
    write(ledger.artifacts, {".cache/more": "1"})
    new = '(HERE / "final.npy").touch()\n    offset = float((HERE / ".cache/more").read_text()) + sum('
    ledger.edit("ledger.py", "offset = sum(", new)
    for _ in range(2):
        assert ledger.study(clients=1).call().trials[0]["server.accuracy"] == 4
    assert len(ledger.attempts) == 1 and (ledger.artifacts / "final.npy").exists()

    write(ledger.artifacts, {".cache/more": "20"})
    (ledger.output / "e2cfl-sweep.json").unlink()
    assert ledger.call().trials[0]["server.accuracy"] == 23
