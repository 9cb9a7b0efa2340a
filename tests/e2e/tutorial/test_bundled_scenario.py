"""scenarios/scaleway_g5k, which does with current Flower what the tutorial does."""

import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
import yaml

from tests.e2e.tutorial.packages import image_with
from tests.fakes.real_machines.clouds import clouds_on_real_hosts, require_real_hosts

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1500)]

CHECKOUT = Path(__file__).parents[3]
ONE_GPU = r"printf '#!/bin/sh\necho 0\n' >/usr/local/bin/nvidia-smi; chmod 755 /usr/local/bin/nvidia-smi"


@pytest.fixture(scope="module")
def image():
    """Its scope puts it before `no_route`."""
    require_real_hosts()
    image = image_with("flwr==1.42.0")
    return replace(image, setup=f"{image.setup}\n{ONE_GPU}")


@pytest.fixture
def clouds(no_route, image, tmp_path_factory):
    with clouds_on_real_hosts(tmp_path_factory.mktemp("machines"), image) as clouds:
        yield clouds


def test_it_trains_across_both_providers(clouds, image, tmp_path, monkeypatch):
    for name, value in image.environment.items():
        monkeypatch.setenv(name, value)
    earlier_results = shutil.ignore_patterns("[0-9]*-[0-9]*")
    for folder in ("scenarios/scaleway_g5k", "artifacts/quickstart"):
        shutil.copytree(CHECKOUT / folder, tmp_path / folder, ignore=earlier_results)
    scenario = tmp_path / "scenarios/scaleway_g5k"
    # These hosts have no route to the Hugging Face hub, so the small app takes the place of the scenario's.
    (entry,) = yaml.safe_load((scenario / "workflow.yaml").read_text())
    entry["flower"] |= {"outputs": ["final_model.npz"]}
    entry["flower"]["run_config"] = {"num-clients": "{{ flower_clients }}"}
    (scenario / "workflow.yaml").write_text(yaml.safe_dump([entry]))
    (scenario / ".e2c_env").write_text("E2C_ARTIFACTS_DIR=../../artifacts/quickstart\n")

    deployed = clouds.e2cfl(scenario, "deploy", seconds=600)
    (node,), clients = clouds.nodes, clouds.servers
    assert [each["commercial_type"] for each in clouds.scaleway.items["server"].values()] == ["L4-1-24G"] * 2
    to_flower = {flow for flow in clouds.internet.flows() if flow[2] != 22}
    assert to_flower == {(client.ipv6, node.ipv6, 9092) for client in clients}
    assert re.findall(r"(?m)^(?:\S+ )?warning[:\[].*", deployed.stderr) == []
    clouds.e2cfl(scenario, "destroy")
    clouds.assert_nothing_is_left()

    results = Path(deployed.stdout.strip())
    rounds = [json.loads(line) for line in (results / "metrics.jsonl").read_text().splitlines()]
    assert [each["train"]["answered"] for each in rounds] == [4, 4, 4]
    assert rounds[-1]["server_metrics"]["accuracy"] > 0.75
    fetched = {str(path.relative_to(results)) for path in results.rglob("*")}
    assert {"final_model.npz", "flower/superlink.log", "flower/supernode-edge.client.1.2-3.log"} <= fetched
