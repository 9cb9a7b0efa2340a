"""On hosts that outlive the deployment, and that have a neighbour who is no part of it."""

import socket

import pytest
import yaml

from tests.e2e.flower.federation import GATE, SERVER, metrics, until_round_two, write
from tests.e2e.flower.test_shared_hosts import OPEN_PORTS
from tests.e2e.project import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

CLIENT, NEIGHBOUR = "edge.client.1.1", "edge.client.1.2"
DIAL = 'for to in 10.203.0.11/22 10.203.0.11/9092; do timeout 3 bash -c "</dev/tcp/$to"; echo $?; done'


@pytest.fixture
def lab_and_block(new_project):
    """Return local hosts, and the `static` block that names two of them."""
    lab = write(new_project("lab"))
    (lab.scenario / "workflow.yaml").write_text("[]")
    lab.run("deploy")
    lab.on(CLIENT, "ip -6 address flush dev eth0")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    lab.start("ssh", "--host", NEIGHBOUR, "-l", port, "-r", 22)
    with socket.socket() as client:
        eventually(lambda: client.connect_ex(("127.0.0.1", port)) == 0)

    static = {
        "user": "root",
        "key": str(next(lab.state.glob("deployments/*/id_ed25519"))),
        "jump": f"root@127.0.0.1:{port}",
        "hosts": ["10.203.0.11", "10.203.0.12"],
    }
    return lab, static


def on_static_hosts(project, static, **settings):
    file = write(project, hosts=1, insecure=True, **settings).scenario / "layers_services.yaml"
    file.write_text(yaml.safe_dump(yaml.safe_load(file.read_text()) | {"environment": {"static": static}}))
    return project


def test_by_default_another_user_reaches_none_of_flowers_ports(new_project, lab_and_block):
    lab, static = lab_and_block
    project = on_static_hosts(new_project("ours"), static, run_config={"gate": GATE})
    deploy = until_round_two(project.start("deploy"))
    for host in (SERVER, CLIENT):
        lines = lab.on(host, f"user=54321 {OPEN_PORTS}").splitlines()
        assert len(lines) >= 2 and set(lines) == {"tried"}
    assert "open" in lab.on(SERVER, f"user=0 {OPEN_PORTS}")
    lab.on(CLIENT, f"touch {GATE}")
    project.finish(deploy)
    (ran,) = project.manifest["federations"]
    assert (ran["tunnel"], ran["firewall"], ran["superlink"]) == (True, False, "10.203.0.11:9092")
    assert len(lab.on("all", "pgrep -x e2cfl-standby; true").splitlines()) == 2
    project.run("destroy")
    assert lab.on("all", "ps -e -o stat,args | grep -v ^Z | grep e2cfl_runtim[e]; true") == ""
    assert lab.on("all", "find /var/tmp/e2cfl-root -mindepth 1 2>/dev/null; true") == ""


def test_unshared_hosts_get_a_firewall_and_destroy_leaves_them_clean(new_project, lab_and_block):
    lab, static = lab_and_block
    settings = {"warm": False, "folder": "/srv/my lab's runs", "run_config": {"rounds": 1}}
    project = on_static_hosts(new_project("my lab's scenario"), static | {"shared": False}, **settings)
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
