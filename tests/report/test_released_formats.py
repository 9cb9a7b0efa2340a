"""Two real runs in format 1. Never edit them: every later release must open them."""

import json
from pathlib import Path

import pytest

import e2cfl
from e2cfl.reporting.reading.run import with_details
from e2cfl.results.run import read_runs

FOLDERS = sorted(Path(__file__).with_name("results-format-1").iterdir())


def is_within(written, read):
    if isinstance(written, dict):
        return all(key in read and is_within(value, read[key]) for key, value in written.items())
    if isinstance(written, list):
        return len(written) == len(read) and all(map(is_within, written, read))
    return written == read


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_the_manifest_and_the_rounds_open_whole(folder):
    (run,) = read_runs([folder])
    assert run.notes == []
    assert is_within(json.loads((folder / "manifest.json").read_text()), run.manifest.model_dump(mode="json"))
    written = [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]
    assert [each.metrics["server", "accuracy"] for each in run.trainings[0].rounds] == [
        each["server_metrics"]["accuracy"] for each in written
    ]


def test_links_and_monitoring_open_and_both_runs_are_compared(tmp_path):
    deployment = with_details(read_runs(FOLDERS)[0])
    (link,) = deployment.links
    assert [round(each.bits_per_second / 1e6) for each in link.measured] == [48, 47]
    for host in ("cloud.server.1.1", "edge.client.1.1"):
        rows = (FOLDERS[0] / f"monitoring-data/{host}.csv").read_text().splitlines()[1:]
        assert len(deployment.monitoring.hosts[host]["cpu_percent"]) == len(rows)
    e2cfl.report(*FOLDERS, output=tmp_path / "both.html")
    assert "2 succeeded" in (tmp_path / "both.html").read_text()
