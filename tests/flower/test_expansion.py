"""What a `flower` entry becomes on the controller."""

import json
import tarfile
from dataclasses import replace
from ipaddress import ip_address

import pytest
import yaml
from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store, VerificationError

from e2cfl.flower.app import read_app
from e2cfl.flower.bundle import write_bundle
from e2cfl.flower.certificates import Authority
from e2cfl.flower.federation import Site, federations_of
from e2cfl.flower.plays import expansions_of
from e2cfl.scenario.load import load_scenario
from e2cfl.workflow.groupings import resolve_entries
from e2cfl.workflow.members import members_of, placeholder_hosts
from e2cfl.workflow.render import RunVariables
from e2cfl.workflow.syntax import check_syntax, render_without_machines
from tests.e2e.project import THREE_HOSTS

WORKFLOW = """\
- hosts: edge
  prepare: [{name: Before, command: date}]
- hosts: cloud
  prepare: [{name: Own, command: date}]
  finalize: [{name: Own, command: date}]
  flower: {clients: edge}
"""
COMPONENTS = "serverapp = 'a:server'\nclientapp = 'a:client'"


@pytest.fixture
def scenario(tmp_path):
    (tmp_path / "layers_services.yaml").write_text(THREE_HOSTS)
    (tmp_path / "workflow.yaml").write_text(WORKFLOW)
    return load_scenario(tmp_path)


def app_with(folder, *dependencies, python=""):
    folder.mkdir(exist_ok=True)
    project = f"dependencies = {json.dumps(dependencies)}\nrequires-python = '{python}'"
    (folder / "pyproject.toml").write_text(f"[project]\n{project}\n[tool.flwr.app.components]\n{COMPONENTS}")
    return folder


def federation_of(scenario, hosts):
    entries = resolve_entries(scenario.entries, members_of(scenario.machines, hosts))
    return federations_of(entries, Site("0123", scenario.folder / "private"))[0]


def test_it_mixes_with_hand_written_tasks_and_points_at_its_own_line(scenario, tmp_path):
    run = RunVariables(tmp_path, tmp_path)
    check_syntax(scenario, run, expansions_of)
    _, (prepare, _, finalize) = render_without_machines(scenario, [run], tmp_path / "out", expansions_of)
    names = [[play["name"] for play in yaml.safe_load(each.file.read_text())] for each in (prepare, finalize)]
    assert names == [["edge", "cloud", "Flower"], ["Flower", "cloud"]]
    line = next(number for number, text in enumerate(prepare.lines, 1) if "Install Flower" in text)
    assert prepare.origin(str(prepare.file), line).line == 6


def test_it_uses_ipv6_only_when_every_host_has_it(scenario):
    hosts = placeholder_hosts(scenario.machines)
    assert federation_of(scenario, hosts).address == hosts[0].ipv6
    assert federation_of(scenario, [*hosts[:2], replace(hosts[2], ipv6=None)]).address == hosts[0].ipv4


def test_the_bundle_changes_only_with_the_app_and_holds_no_secret(scenario, tmp_path):
    app = app_with(tmp_path / "app", "flwr")
    for name in (".e2c_env", ".git/config", "env/pyvenv.cfg", "simulated/flower/order.json", "data/a.csv"):
        (app / name).parent.mkdir(parents=True, exist_ok=True)
        (app / name).write_text("a")
    (app / "checkpoints").mkdir()
    (app / "data/loop").symlink_to(app)
    federation = federation_of(scenario, placeholder_hosts(scenario.machines))

    def bundled():
        write_bundle(federation, read_app(app), read_app(app).code(), None, {}, lambda path: False)
        return federation.archive.read_bytes()

    first = bundled()
    assert b"PRIVATE KEY" not in first
    with tarfile.open(federation.archive) as archive:
        assert {each for each in archive.getnames() if each.startswith("app/")} == {
            "app/pyproject.toml",
            "app/data/a.csv",
            "app/checkpoints",
        }
    (app / "data/a.csv").touch()
    assert bundled() == first
    (app / "data/a.csv").write_text("b")
    assert bundled() != first


def test_a_certificate_holds_for_its_own_address_and_authority_alone(tmp_path):
    ours, other = (Authority(tmp_path / name) for name in ("ours", "other"))
    file = tmp_path / "server.pem"

    def verify(authority, address):
        store = Store([x509.load_pem_x509_certificate(authority.public_text)])
        verifier = PolicyBuilder().store(store).build_server_verifier(x509.IPAddress(ip_address(address)))
        verifier.verify(x509.load_pem_x509_certificate(file.read_bytes()), [])

    ours.issue(file, "2001:db8::1")
    ours.issue(file, "2001:db8::2")
    assert file.stat().st_mode & 0o077 == 0
    verify(ours, "2001:db8::2")
    verify(ours, "::1")
    for authority, address in ((other, "2001:db8::2"), (ours, "2001:db8::1")):
        with pytest.raises(VerificationError):
            verify(authority, address)
