"""User-defined services."""

import json

import pytest

from tests.e2e.project import THREE_HOSTS

PLUGIN = """
import enoslib as en
from e2cfl.services import Service


class Client(Service):
    def deploy(self):
        with en.actions(roles=self.roles) as actions:
            actions.shell(f"echo {self.env['topic']} {self.layer_name} {self.service_id} > /tmp/plugin")
        self.logger.info("brokers are up")
        known = sorted(str(each.ip) for each in self.hosts[0].filter_addresses())
        self.logger.info("%s on %s", known, self.hosts[0].filter_interfaces())
        self.register_service(self.hosts[1:], sub_service="leader", service_port=9092, extra=[{"rank": 0}])
        return self.register_service(roles=self.roles, sub_service="worker")
"""
WORKFLOW = """
- hosts: edge.client.1.worker.*
  gather_facts: false
  depends_on: [{service_selector: edge.client.1.leader.*, prefix: leader, grouping: address_match}]
  launch:
    - shell: echo {{ inventory_hostname }} {{ leader._id }} {{ leader.url4 }} {{ leader.rank }} >> /tmp/plugin
"""


def with_plugin(project, source):
    project.write(WORKFLOW, THREE_HOSTS.replace("roles: [trainer]", "env: {topic: rounds}"))
    (project.scenario / "services").mkdir()
    (project.scenario / "services" / "Client.py").write_text(source)
    return project


def test_a_plugin_sets_its_hosts_up_and_registers_names_ports_and_fields(project):
    shown = with_plugin(project, PLUGIN).run("deploy").stderr
    assert "Client | brokers are up" in shown
    assert "Client | ['10.203.0.12/16', 'fde2:cf1::12/64'] on ['eth0']" in shown
    assert project.on("edge.client.1.1", "cat /tmp/plugin") == "rounds edge 1\n"
    project.run("workflow", "launch")
    launched = "edge.client.1.worker.2 2_1_1 10.203.0.13:9092 0\n"
    assert project.on("*.leader.*", "cat /tmp/plugin") == "rounds edge 1\n" + launched * 2
    project.assert_destroy_leaves_nothing()


STAND_IN_MODULE = """#!/bin/sh
# WANT_JSON
echo {name} $(grep -o 'python3-pip\\|docker<' "$1") >> /tmp/calls; echo '{{}}'
"""
DOCKER = """
import enoslib as en
from e2cfl.services import Service


class Client(Service):
    def deploy(self):
        # The host has no Docker, and what would download it only writes down its options.
        installer = "#!/bin/sh\\necho 'echo install $* >> /tmp/calls'"
        with en.actions(roles=self.hosts[:1]) as actions:
            actions.copy(dest="/usr/local/bin/curl", content=installer, mode="755")
            actions.copy(dest="/usr/local/bin/which", content="#!/bin/sh\\nexit 1", mode="755")
        self.deploy_docker(self.hosts[:1], "28.1", nvidia_toolkit=False)
"""


@pytest.mark.slow
def test_deploy_docker_runs_enoslibs_role_on_the_chosen_hosts(project):
    """apt, pip and Docker's installer are stand-ins, since these hosts reach no network."""
    with_plugin(project, DOCKER).write("[]", THREE_HOSTS)
    (library := project.folder / "library").mkdir()
    for name in ("apt", "pip"):
        (library / name).write_text(STAND_IN_MODULE.format(name=name))
    project.environment["ANSIBLE_LIBRARY"] = str(library)
    assert "warning[no-docker]" in project.run("deploy").stderr
    calls = project.on("edge.client.1.1", "cat /tmp/calls; touch /tmp/docker/image; ls /var/lib/docker")
    assert calls.splitlines() == ["apt python3-pip", "pip docker<", "install --version 28.1", "image"]
    assert project.files_in_tmp("edge.client.1.2") == []


def test_a_failing_plugin_is_placed_by_line_and_the_hosts_are_rolled_back(project):
    with_plugin(project, PLUGIN.replace("self.env['topic']", "self.env['tpoic']"))
    assert "services/Client.py:9: KeyError: 'tpoic'" in project.run("deploy", code=1).stderr
    assert json.loads((project.results / "manifest.json").read_text())["status"] == "failed"
    project.assert_nothing_is_left()


def test_services_are_added_listed_and_removed_without_being_run(project):
    project.write().environment["XDG_DATA_HOME"] = str(project.folder / "data")
    (project.folder / "Broker.py").write_text("raise SystemExit(3)\nclass Broker: pass\n")
    (project.folder / "Other.py").write_text("class Broker: pass\n")
    project.run("services", "add", "Broker.py")
    assert "defines no class Other" in project.run("services", "add", "Other.py", code=1).stderr
    assert "Broker  " in project.run("services", "list").stdout
    project.run("services", "remove", "Broker")
    assert "Broker" not in project.run("services", "list").stdout
    project.run("services", "remove", "../Broker", code=1)
