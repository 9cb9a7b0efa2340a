"""Each site's own files, on its own host alone."""

import hashlib
import json
import os
import shutil
from pathlib import Path

import pytest
import yaml

from tests.e2e.flower.federation import SERVER, write
from tests.e2e.project import eventually
from tests.flower.test_node_configs import SILOS
from tests.network.links import on

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

HOSTS = [f"edge.client.1.{number}" for number in (1, 2, 3)]
SEARCH = "grep -rahos 'patient-of-[0-9]' /var/tmp /tmp /root /srv --exclude-dir='pytest-*' | sort -u"


def silos(project, **settings):
    write(project, hosts=3, **settings)
    file = project.scenario / "workflow.yaml"
    entries = yaml.safe_load(file.read_text())
    entries[-1]["flower"] |= {"run_config": {}, "outputs": ["model.txt"]}
    file.write_text(yaml.safe_dump(entries))
    shutil.rmtree(project.artifacts)
    shutil.copytree(SILOS, project.artifacts, ignore=shutil.ignore_patterns("__pycache__"))
    return project


def write_sites(folder):
    for number in range(4):
        (folder / f"site-{number}").mkdir(parents=True)
        (folder / f"site-{number}" / "a.txt").write_text(f"patient-of-{number} {number + 1}\n" * (number + 1))


def test_each_site_trains_on_its_own_files_as_in_a_simulation_and_no_host_holds_anothers(new_project):
    config = {"data-path": "data/site-{{ partition_id }}", "beds": "{{ 10 * (partition_id + 1) }}"}
    project = silos(new_project("silos"), node_config=config)
    write_sites(project.artifacts / "data")
    project.run("deploy")
    # (1 * 10 * 1 + 2 * 20 * 2 + 3 * 30 * 3) / 6
    assert (project.results / "model.txt").read_text() == "60"
    found = [on(project, host, SEARCH).split() for host in (SERVER, *HOSTS)]
    assert found == [[], ["patient-of-0"], ["patient-of-1"], ["patient-of-2"]]
    assert not [
        file for file in project.results.rglob("*") if file.is_file() and b"patient-of" in file.read_bytes()
    ]
    python = yaml.safe_load((project.scenario / "workflow.yaml").read_text())[0]["flower"]["python"]
    simulated = Path(project.run("simulate", "--scenario=scenario", f"--python={python}").stdout.strip())
    assert (simulated / "model.txt").read_text() == "60"
    line = hashlib.sha256(b"patient-of-0 1\n").hexdigest() + "  a.txt\n"
    hashes = [
        [each["sha256"] for each in manifest["client_data"]]
        for manifest in (project.manifest, json.loads((simulated / "manifest.json").read_text()))
    ]
    assert hashes[0] == hashes[1]
    assert hashes[0][0] == hashlib.sha256(line.encode()).hexdigest()
    calibration = json.loads((project.results / "flower/calibration.json").read_text())
    assert (calibration["rounds"], [*calibration["computing"]["edge.client"]]) == (2, ["train"])
    assert 0 < calibration["message_costs"]["server"] < 1

    inodes = "find /var/tmp/*/*/data -type f -printf '%i %C@'"
    before = [on(project, host, inodes) for host in HOSTS]
    with (project.artifacts / "silos.py").open("a") as code:
        code.write("# edited\n")
    edited = project.artifacts / "data/site-0/a.txt"
    status = edited.stat()
    edited.write_text("patient-of-0 7\n")
    os.utime(edited, ns=(status.st_atime_ns, status.st_mtime_ns))
    project.run("deploy")
    assert (project.results / "model.txt").read_text() == "70"
    assert [on(project, host, inodes) == old for host, old in zip(HOSTS, before, strict=True)] == [
        False,
        True,
        True,
    ]


def test_data_on_the_hosts_is_checked_for_and_a_transfer_goes_on_after_a_dropped_connection(new_project):
    config = {"data-path": "/srv/site-{{ partition_id }}.txt"}
    project = silos(new_project("silos"), node_config=config, clients_per_gpu=1)
    project.run("layers-services")
    for number, host in enumerate(HOSTS[:2]):
        on(project, host, f"echo 4 >/srv/site-{number}.txt")
    told = project.run("deploy", code=1).stderr
    assert f"Client 2 has no data: /srv/site-2.txt is not on {HOSTS[2]}" in told
    assert "Round 1" not in told

    (project.folder / "big.txt").write_text("".join(f"{os.urandom(500).hex()} 1\n" for _ in range(30_000)))
    file = project.scenario / "layers_services.yaml"
    layers = yaml.safe_load(file.read_text())
    layers["layers"][1]["services"][0]["client_data"] = {
        "data-path": "../{{ 'big' if partition_id == 2 else 'small' }}.txt"
    }
    file.write_text(yaml.safe_dump(layers))
    (project.folder / "small.txt").write_text("1\n")
    # Each read of the host's rsync is slowed, so that the transfer can be caught half way.
    slow = """#!/bin/sh
echo >>/tmp/tries; [ -e /tmp/quick ] && exec /usr/bin/rsync "$@"; touch /tmp/quick
(sleep 4; kill $PPID) >/dev/null & python3 -uc "
import os, time
while data := os.read(0, 32768): os.write(1, data); time.sleep(0.01)" | /usr/bin/rsync "$@"
"""
    on(project, HOSTS[2], f"cat >/usr/local/bin/rsync <<'END'\n{slow}END\nchmod +x /usr/local/bin/rsync")
    running = project.start("deploy")
    eventually(
        lambda: on(project, HOSTS[2], "find /var/tmp -path '*.partial/*'") or running.poll() is not None, 300
    )
    assert running.poll() is None, running.err()
    project.finish(running)
    assert on(project, HOSTS[2], "wc -l </tmp/tries").strip() == "2"
    assert (project.results / "model.txt").read_text() == "1"
    wanted = hashlib.sha256((project.folder / "big.txt").read_bytes()).hexdigest()
    assert project.manifest["client_data"][-1]["sha256"] == wanted
