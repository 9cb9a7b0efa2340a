"""What `validate` says, with no credentials."""

import subprocess
import sys

import pytest
import yaml

from e2cfl.deployment.plan import make_plan
from e2cfl.progress import Progress
from e2cfl.providers.scaleway.settings import OpenPort, ScalewayService, ScalewaySettings, ServerSpec
from e2cfl.scenario.load import load_scenario
from e2cfl.scenario.problems import InvalidScenario

PRIVATE = {"architecture": "private_network"}
PUBLIC_PORT = {"public": 80, "private": 8080, "role": "web", "src_addr": "0.0.0.0/0"}


def write_scenario(folder, block, service):
    services = [{"name": "Client", "quantity": 2} | service, {"name": "Hub", "roles": ["web"]}]
    environment = {"scalewayinstances": {"walltime": "1:00:00"} | block}
    layers = {"environment": environment, "layers": [{"name": "edge", "services": services}]}
    (folder / "layers_services.yaml").write_text(yaml.safe_dump(layers))
    (folder / "workflow.yaml").write_text("- hosts: edge.*\n  launch:\n    - command: uptime\n")
    return folder


@pytest.mark.parametrize(
    ("block", "service", "expected"),
    [
        ({}, {"commercial_type": "l4-1-24G"}, None),
        ({"zone": ["fr-par-2", "pl-waw-2"], "ports_to_open": [[80, 80, "Hub", "TCP"]]}, {}, None),
        (PRIVATE | {"ports_to_open": [PUBLIC_PORT]}, {}, None),
        (
            PRIVATE | {"ports_to_open": [PUBLIC_PORT | {"protocol": each} for each in ("tcp", "udp")]},
            {},
            None,
        ),
        ({"zone": "paris"}, {}, "error[bad-value]: 'paris' is not a zone"),
        ({"zone": "fr-per-1"}, {}, "did you mean 'fr-par-1'"),
        ({"zone": "fr-par-1", "region": "nl-ams"}, {}, "error[contradiction]: the zone fr-par-1"),
        ({"terminate_timer_profile": "timer"}, {}, None),
        ({"ssh_src_addr": "10.0.0.1/8"}, {}, "is not an address or a range"),
        ({"ssh_src_addr": "::/0"}, {}, "error[contradiction]: e2cfl reaches its servers over IPv4"),
        ({"gateway_type": "VPC-GW-M"}, {}, "warning[unused-key]: 'gateway_type'"),
        ({"ports_to_open": [[80, 80]]}, {}, "is not a port to open"),
        ({"ports_to_open": [[80, 80, "clinet"]]}, {}, "did you mean 'client'"),
        ({"ports_to_open": [[80, 8080, "web"]]}, {}, "callers use 8080"),
        (PRIVATE | {"ipv6": True}, {}, "warning[no-ipv6]"),
        (PRIVATE | {"zone": ["fr-par-1", "nl-ams-1"]}, {}, "cannot span regions"),
        (PRIVATE | {"ports_to_open": [[80, 8080, "web"]]}, {}, "warning[port-not-forwarded]"),
        (PRIVATE | {"ports_to_open": [PUBLIC_PORT | {"src_addr": "192.0.2.1"}]}, {}, "error[contradiction]"),
        (PRIVATE | {"ports_to_open": [PUBLIC_PORT | {"role": "client"}]}, {}, "'client' matches 2"),
        (PRIVATE | {"ports_to_open": [PUBLIC_PORT, PUBLIC_PORT]}, {}, "forwarded twice"),
        ({"image": "ubuntu_noble"}, {"commercial_type": "L4-1-24G"}, "warning[no-gpu-driver]"),
        ({}, {"commercial_type": "l4-1-24"}, "did you mean 'L4-1-24G'"),
        ({}, {"root_volume_size": 2}, "error[bad-value]"),
        ({}, {"servers": ["a", "b"]}, "cannot be asked for by name"),
    ],
)
def test_problems(tmp_path, block, service, expected):
    try:
        problems = make_plan(load_scenario(write_scenario(tmp_path, block, service)), Progress()).problems
    except InvalidScenario as error:
        problems = error.problems
    assert len(problems) == bool(expected), problems
    assert all(expected in str(problem) for problem in problems), problems


def test_the_timer_needs_a_walltime(tmp_path):
    write_scenario(tmp_path, {"terminate_timer_profile": "timer", "walltime": None}, {})
    with pytest.raises(InvalidScenario, match="the timer has no deadline"):
        make_plan(load_scenario(tmp_path), Progress())


def test_the_tutorial_passes_unchanged(shared_data):
    plan = make_plan(load_scenario(shared_data / "tutorial" / "scaleway_g5k"), Progress())
    part = plan.parts[-1]
    assert plan.problems == ()
    assert [part.provider.describe(machine) for machine in part.machines] == ["L4-1-24G"] * 2
    assert part.provider.capabilities.ipv6 is True


def test_validating_loads_no_sdk_and_reads_no_credentials(tmp_path):
    program = """if True:
        import sys, pathlib
        from e2cfl.deployment.plan import make_plan
        from e2cfl.progress import Progress
        from e2cfl.scenario.load import load_scenario
        make_plan(load_scenario(pathlib.Path(sys.argv[1])), Progress())
        print(sorted({"scaleway", "scaleway_core", "requests"} & set(sys.modules)))
    """
    folder = write_scenario(tmp_path, {"config_file": "absent.yaml", "profile": "absent"}, {})
    assert subprocess.check_output([sys.executable, "-c", program, folder], text=True) == "[]\n"


@pytest.mark.parametrize(
    ("block", "service", "build"),
    [
        ({}, {}, ServerSpec("DEV1-S", "ubuntu_noble", 20)),
        ({}, {"commercial_type": "l4-1-24G"}, ServerSpec("L4-1-24G", "ubuntu_noble_gpu_os_13_nvidia", 125)),
        (
            {"image": "a", "root_volume_size": 30},
            {"image": "Debian-Trixie"},
            ServerSpec("DEV1-S", "debian_trixie", 30),
        ),
    ],
)
def test_a_service_overrides_the_block_and_a_gpu_changes_the_defaults(block, service, build):
    assert ScalewaySettings(**block).build(ScalewayService(**service)) == build


@pytest.mark.parametrize("model", [ScalewaySettings, ScalewayService, OpenPort])
def test_every_key_is_described(model):
    assert [name for name, field in model.model_fields.items() if not field.description] == []
