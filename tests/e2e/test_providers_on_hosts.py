"""The cloud providers through the command line, on hosts whose routes, keys and firewalls are real."""

import shlex
import subprocess

import pytest
import yaml

from tests.fakes.real_machines import RealMachines
from tests.fakes.real_machines.clouds import clouds_on_real_hosts

PORT = 9092
G5K = {
    "cluster": "parasilo",
    "job_type": ["deploy"],
    "env_name": "debian12-min",
    "ipv6": True,
    "firewall_rules": [{"services": ["Server"], "ports": [PORT]}],
}
IDLE_PLUGIN = "from e2cfl.services import Service\nclass Server(Service):\n    def deploy(self): pass\n"
# Nothing listens, so a refusal shows that the packet arrived.
TRY_PORT = """
import socket, sys
try:
    socket.create_connection((sys.argv[1].strip("[]"), int(sys.argv[2])), timeout=1)
except OSError as error:
    print({ConnectionRefusedError: "arrives", TimeoutError: "dropped"}.get(type(error), "no route"))
"""


@pytest.fixture
def clouds(no_route, tmp_path_factory, monkeypatch):
    # The fakes' firewalls change at once.
    monkeypatch.setenv("E2C_REACH_SECONDS", "1")
    monkeypatch.setenv("E2C_DEPLOY_YES", "1")
    with clouds_on_real_hosts(tmp_path_factory.mktemp("machines")) as clouds:
        yield clouds


def write_scenario(folder, server_address="url6", **providers):
    """A server at the first provider, and a client at the last that notes down the server's address."""
    server, *_, client = [*providers] * 2
    layers = [
        {"name": "cloud", "services": [{"name": "Server", "environment": server}]},
        {"name": "edge", "services": [{"name": "Client", "environment": client}]},
    ]
    entry = {
        "hosts": "edge.client.*",
        "gather_facts": False,
        "depends_on": [{"service_selector": "cloud.server.*", "prefix": "server"}],
        "launch": [{"shell": f"echo '{{{{ server.{server_address} }}}}:{PORT}' >/tmp/server_address"}],
    }
    environment = {"job_name": "hosts", "walltime": "00:30:00", **providers}
    (folder / "layers_services.yaml").write_text(
        yaml.safe_dump({"environment": environment, "layers": layers})
    )
    (folder / "workflow.yaml").write_text(yaml.safe_dump([entry]))
    (folder / "network.yaml").write_text("networks:\n")


def deploy(clouds, folder, status=0):
    return clouds.e2cfl(folder, "deploy", ".", ".", status=status)


def destroy(clouds, folder):
    clouds.e2cfl(folder, "destroy", ".")
    clouds.assert_nothing_is_left()


def try_port(source, address, port=PORT):
    return source.computer.run(shlex.join(["python3", "-c", TRY_PORT, address, str(port)])).strip()


def start_stranger(clouds):
    elsewhere = RealMachines(clouds.internet)
    elsewhere.start("stranger", [])
    return elsewhere.running["stranger"]


def log_in(key, user, address):
    options = ["-F", "none", "-i", key, "-oBatchMode=yes", "-oStrictHostKeyChecking=no"]
    command = ["ssh", *options, "-oUserKnownHostsFile=/dev/null", f"{user}@{address}", "true"]
    return subprocess.run(command, capture_output=True, text=True, timeout=30).stderr


def test_both_firewalls_pass_the_deployments_hosts_and_drop_a_stranger(clouds, tmp_path):
    write_scenario(tmp_path, g5k=G5K, scalewayinstances={"ipv6": True})
    deploy(clouds, tmp_path)
    (node,), (server,), stranger = clouds.nodes, clouds.servers, start_stranger(clouds)
    assert server.computer.run("cat /tmp/server_address") == f"[{node.ipv6}]:{PORT}\n"

    assert try_port(server, node.ipv6) == "arrives"
    assert try_port(server, node.ipv6, PORT + 1) == "dropped"
    assert try_port(stranger, node.ipv6) == "dropped"
    assert try_port(stranger, node.ipv6, 22) == "dropped"
    assert try_port(server, node.ipv4) == "no route"
    assert "Network is unreachable" in log_in(clouds.user_key, "root", node.ipv4)

    assert try_port(node, server.ipv6) == "arrives"
    assert try_port(stranger, server.ipv6) == "dropped"
    assert try_port(stranger, server.ipv4) == "dropped"
    assert try_port(server, stranger.ipv6) == "arrives"
    destroy(clouds, tmp_path)


def fail_the_reach_check(clouds, folder):
    """Returns what `deploy` said, once it is seen to have kept the job and nothing that bills."""
    assert "--skip-reach-check" in deploy(clouds, folder, status=1).stderr
    assert not clouds.g5k.jobs
    # A plugin might open the path, so with one only the hosts can tell.
    (folder / "services").mkdir()
    (folder / "services" / "Server.py").write_text(IDLE_PLUGIN)
    said = deploy(clouds, folder, status=1).stderr
    (folder / "services" / "Server.py").unlink()
    assert any(call.path.endswith("/action") for call in clouds.scaleway.calls)
    assert (clouds.scaleway.inventory(), clouds.servers) == (set(), [])
    assert len(clouds.g5k.live_jobs()) == len(clouds.nodes) == 1
    assert "kept for the next `e2cfl deploy`" in said
    return said


def test_a_client_with_no_ipv6_is_a_missing_address(clouds, tmp_path):
    write_scenario(tmp_path, g5k=G5K, scalewayinstances={"ipv6": False})
    said = fail_the_reach_check(clouds, tmp_path)
    assert "missing address: edge.client.1.1 has no IPv6 address" in said
    destroy(clouds, tmp_path)


def test_ipv4_between_providers_is_a_missing_route(clouds, tmp_path):
    write_scenario(tmp_path, "url4", g5k=G5K, scalewayinstances={"ipv6": True})
    said = fail_the_reach_check(clouds, tmp_path)
    assert f"missing route: edge.client.1.1 has no route to cloud.server.1.1 ({clouds.nodes[0].ipv4})" in said
    destroy(clouds, tmp_path)


def test_a_closed_port_is_a_filter_and_opening_it_needs_no_new_job(clouds, tmp_path):
    wrong = G5K | {"firewall_rules": [{"services": ["Server"], "ports": [PORT + 1]}]}
    write_scenario(tmp_path, g5k=wrong, scalewayinstances={"ipv6": True})
    said = fail_the_reach_check(clouds, tmp_path)
    (node,) = clouds.nodes
    assert f"filtered: edge.client.1.1 gets no answer from cloud.server.1.1 ({node.ipv6})" in said

    write_scenario(tmp_path, g5k=G5K, scalewayinstances={"ipv6": True})
    deploy(clouds, tmp_path)
    assert len(clouds.g5k.jobs) == len(clouds.g5k.deployments) == 1
    (server,) = clouds.servers
    assert (try_port(server, node.ipv6), try_port(server, node.ipv6, PORT + 1)) == ("arrives", "dropped")
    destroy(clouds, tmp_path)


def test_an_ordinary_job_gets_root_and_ipv6_through_sudo_g5k(clouds, tmp_path):
    write_scenario(tmp_path, g5k={"cluster": "parasilo", "ipv6": True})
    deploy(clouds, tmp_path)
    assert clouds.g5k.deployments == []
    server, client = clouds.nodes
    assert (
        client.computer.run("stat -c %U /tmp/server_address; cat /tmp/server_address")
        == f"root\n[{server.ipv6}]:{PORT}\n"
    )
    assert try_port(client, server.ipv6) == "arrives"
    destroy(clouds, tmp_path)


def test_a_private_network_is_reached_only_through_its_bastion(clouds, tmp_path):
    fake = clouds.scaleway
    fake.machines.is_public = lambda name: name in map(fake.machine_of.get, fake.items["gateway"])
    settings = {"architecture": "private_network", "bastion_key": str(clouds.user_key)}
    write_scenario(tmp_path, "url4", scalewayinstances=settings)
    deploy(clouds, tmp_path)
    (bastion,) = [each for each in clouds.servers if each.public]
    first, second = [each for each in clouds.servers if not each.public]

    server_address = clouds.e2cfl(
        tmp_path, "ssh", "--host", "edge.client.*", "-c", "cat /tmp/server_address; echo $SSH_CLIENT"
    )
    address, came_from = server_address.stdout.split()[:2]
    assert address in (f"{first.ipv4}:{PORT}", f"{second.ipv4}:{PORT}")
    assert came_from == bastion.ipv4
    assert try_port(first, second.ipv4) == "arrives"
    assert try_port(start_stranger(clouds), first.ipv4) == "no route"
    destroy(clouds, tmp_path)


def test_a_machine_answers_only_while_started_and_only_to_its_keys(clouds, tmp_path):
    machines = RealMachines(clouds.internet)
    address, _ = machines.allocate("lone")
    public_key = clouds.user_key.with_suffix(".pub").read_text()
    machines.start("lone", [])
    assert "Permission denied" in log_in(clouds.user_key, "root", address)
    machines.start("lone", [public_key], user="ada")
    assert "denied" not in log_in(clouds.user_key, "ada", address)
    assert "Permission denied" in log_in(clouds.user_key, "root", address)
    machines.stop("lone")
    assert "Network is unreachable" in log_in(clouds.user_key, "ada", address)
