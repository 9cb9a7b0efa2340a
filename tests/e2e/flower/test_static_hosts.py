"""On hosts that outlive the deployment, and that have a neighbour who is no part of it."""

import socket

import pytest
import yaml

from tests.e2e.flower.federation import GATE, SERVER, metrics, write
from tests.e2e.project import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

CLIENT, NEIGHBOUR = "edge.client.1.1", "edge.client.1.2"
DIAL = 'for to in 10.203.0.11/22 10.203.0.11/9092; do timeout 3 bash -c "</dev/tcp/$to"; echo $?; done'


def test_only_the_deployment_reaches_the_superlink_and_destroy_leaves_the_hosts_clean(new_project):
    lab = write(new_project("lab"))
    (lab.scenario / "workflow.yaml").write_text("[]")
    lab.run("deploy")
    lab.on(CLIENT, "ip -6 address flush dev eth0")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    lab.start("ssh", "--host", NEIGHBOUR, "-l", port, "-r", 22)
    with socket.socket() as client:
        eventually(lambda: client.connect_ex(("127.0.0.1", port)) == 0)

    settings = {"insecure": True, "warm": False, "folder": "/srv/my lab's runs", "run_config": {"rounds": 1}}
    project = write(new_project("my lab's scenario"), hosts=1, **settings)
    file = project.scenario / "layers_services.yaml"
    static = {
        "user": "root",
        "key": str(next(lab.state.glob("deployments/*/id_ed25519"))),
        "jump": f"root@127.0.0.1:{port}",
        "hosts": ["10.203.0.11", "10.203.0.12"],
        "shared": False,
    }
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {"environment": {"static": static}}))
    project.run("layers-services")
    for phase in ("prepare", "launch"):
        project.run("workflow", phase)
    assert lab.on(CLIENT, DIAL).split() == ["0", "0"]
    assert lab.on(NEIGHBOUR, DIAL).split() == ["0", "124"]
    project.run("finalize")
    assert metrics(project)[0]["train"]["answered"] == 1
    (ran,) = project.manifest["federations"]
    assert (ran["superlink"], ran["warm"], ran["tls"]) == ("10.203.0.11:9092", False, False)

    workflow = project.scenario / "workflow.yaml"
    (entry,) = yaml.safe_load(workflow.read_text())
    entry["flower"] |= {"admit": ["10.203.0.13"], "run_config": {"clients": 1, "gate": GATE}}
    workflow.write_text(yaml.safe_dump([entry]))
    launch = project.start("workflow", "launch")
    eventually(lambda: "Start the SuperNodes" in launch.err() or launch.poll() is not None)
    launch.kill()
    assert lab.on(NEIGHBOUR, DIAL).split() == ["0", "0"]
    assert "table inet e2cfl_" in lab.on(SERVER, "nft list tables")
    project.assert_destroy_leaves_nothing()
    assert lab.on(SERVER, "nft list tables; find /srv -mindepth 2") == ""
    eventually(lambda: "python" not in lab.on("all", "ps -e -o stat,args | grep -v ^Z"), 30)
