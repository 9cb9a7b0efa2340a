"""The plays of each phase. Their tasks call e2cfl/runtime/federation, which reads its orders as JSON."""

from typing import Any

from e2cfl.files import file_digest
from e2cfl.flower.federation import Federation
from e2cfl.flower.runtime_files import runtime_digest
from e2cfl.runtime.common.run_config import as_text
from e2cfl.scenario.workflow import Phase, Task
from e2cfl.workflow.expansion import GeneratedPlay, Visibility
from e2cfl.workflow.yaml_text import literal

_FOLLOW, _CLOSE = TRAINING_TASKS = ("Follow the training", "Read how the run ended")
_SEND_APP, _SEND_PACKAGES, _INSTALL_APP, _SEND_CHECKPOINT, _START_LINK, _START_NODES, _FETCH = _STEPS = (
    "Send the app",
    "Send the packages that the host cannot download",
    "Install Flower and the app's dependencies",
    "Send the checkpoint",
    "Start the SuperLink",
    "Start the SuperNodes",
    "Fetch Flower's logs and outputs",
)
# The other tasks are quick, and what they print is for later ones to read.
_VISIBILITY: dict[str, Visibility] = {**dict.fromkeys(_STEPS, "step"), _FOLLOW: "log"}
_ON_SERVER = "inventory_hostname == flower_server"
_ON_CLIENTS = "inventory_hostname in flower_client_hosts"
_IS_LOADING = "'Loading' in hostvars[flower_server].flower_start.stdout"
_SURVEYS = (
    "{{ flower_client_hosts | map('extract', hostvars, ['flower_survey', 'stdout'])"
    " | map('from_json') | list }}"
)
_MAKE_HOME = """\
home={{ flower_home | quote }}; root=${home%/*}
mkdir -p -m 700 "$root" || exit
[ -O "$root" ] || { echo "$root belongs to another user: set another with 'folder'" >&2; exit 1; }
mkdir -p -m 700 "$home"
"""
# Each bundle gets a folder of its own, as a run that is going on still reads the last one. It takes over the
# bytecode of the same runtime.
_INSTALL = """\
set -e; cd {{ flower_home | quote }}
runtime=bundle-{{ flower_runtime }}; bundle=$runtime-$(sha256sum bundle.tar | cut -c 1-12)
if [ ! -d $bundle ]; then
    rm -rf new; mkdir new
    for last in $runtime-*; do [ ! -d "$last" ] || cp -Rp "$last/e2cfl_runtime" new; break; done
    tar -xf bundle.tar --no-same-owner -C new; mv new $bundle
fi
printf %s "$order" | PYTHONPATH=$bundle python3 -m e2cfl_runtime.federation.install "$PWD"
if command -v nvidia-smi >/dev/null || [ "$CUDA_VISIBLE_DEVICES" ]; then
    printf %s "$order" | ./control check-gpu
fi
"""
_STOP = """\
control={{ flower_home | quote }}/control
if [ -x "$control" ]; then "$control" stop; fi
"""
_UNPACK = (
    "import os, sys, zipfile; zipfile.ZipFile(sys.argv[1]).extractall(sys.argv[2]); os.remove(sys.argv[1])"
)
_LIST = """\
control={{ flower_home | quote }}/control
[ -x "$control" ] || exec echo '{"files": {}, "missing": []}'
printf %s "$order" | "$control" collect
"""


def plays_of(federation: Federation, phase: Phase) -> list[GeneratedPlay]:
    common = {
        "flower_server": federation.server.name,
        "flower_client_hosts": [client.name for client in federation.clients],
        "flower_homes": {member.name: literal(federation.home(member)) for member in federation.members},
        "flower_home": "{{ flower_homes[inventory_hostname] }}",
    }
    line = (federation.entry.where / "flower").position(of_key=True).line

    def play(on_all: bool, variables: dict[str, Any], tasks: list[Task]) -> GeneratedPlay:
        pairs = [(task, _VISIBILITY.get(task["name"], "hidden")) for task in tasks]
        return GeneratedPlay("Flower", line, on_all, variables, pairs)

    if phase == "launch":
        return [
            play(True, common | _orders(federation), _start(federation)),
            play(False, common, [_control(_FOLLOW, "follow")]),
            play(True, common, _judge()),
        ]
    if phase == "finalize":
        return [play(True, common, _finalize(federation))]
    files = {member.name: literal(federation.installation_file(member.name)) for member in federation.members}
    installation = "{{ lookup('file', flower_installation_files[inventory_hostname]) | from_json }}"
    variables = {"flower_installation_files": files, "flower_installation": installation}
    variables["flower_runtime"] = runtime_digest()
    return [play(True, common | variables, _prepare(federation))]


def _prepare(federation: Federation) -> list[Task]:
    settings = federation.settings
    order = {
        "python": settings.python,
        "installation": None if settings.python else "{{ flower_installation.order }}",
        "filters": f"{{{{ {_ON_SERVER} }}}}" if federation.needs_firewall else False,
        "is_client": f"{{{{ {_ON_CLIENTS} }}}}",
        "per_gpu": settings.clients_per_gpu,
    }
    send_packages = {
        "name": _SEND_PACKAGES,
        "ansible.builtin.copy": {"src": "{{ item.src }}", "dest": "{{ item.dest }}"},
        "loop": "{{ flower_installation.files }}",
        "loop_control": {"label": "{{ item.name }}"},
    }
    bundle = {"src": literal(federation.archive), "dest": "{{ flower_home }}/bundle.tar", "mode": "0600"}
    key = {"src": literal(federation.certificate), "dest": "{{ flower_home }}/server.pem", "mode": "0600"}
    send_key = {"name": "Send the SuperLink's key", "ansible.builtin.copy": key, "when": _ON_SERVER}
    return [
        _shell("Make Flower's folder", _MAKE_HOME),
        {"name": _SEND_APP, "ansible.builtin.copy": bundle},
        *([] if settings.insecure else [send_key | {"diff": False}]),
        *([] if settings.python else [send_packages]),
        _shell(_INSTALL_APP, _INSTALL, order),
    ]


def _orders(federation: Federation) -> dict[str, Any]:
    settings = federation.settings
    overrides = {key: literal(as_text(value)) for key, value in federation.overrides.items()}
    shared = {"address": federation.address, "clients": "{{ flower_client_hosts }}", "seed": federation.seed}
    shared |= settings.model_dump(include={"port", "insecure", "warm", "join_timeout"})
    if federation.site.has_other_users:
        shared["tunnel"] = True
    if federation.finds_port:
        shared["port"] = "{{ (hostvars[flower_server].flower_survey.stdout | from_json).port }}"
    return {
        "flower_surveys": _SURVEYS,
        "flower_clients": "{{ flower_surveys | sum(attribute='count') }}",
        "flower_survey_order": {
            "is_client": f"{{{{ {_ON_CLIENTS} }}}}",
            "per_gpu": settings.clients_per_gpu,
            "per_host": settings.clients_per_host,
            "finds_port_for": federation.address if federation.finds_port else None,
        },
        "flower_server_order": shared
        | settings.model_dump(include={"quorum", "timeout"})
        | {
            "firewall": federation.needs_firewall,
            "run_config": settings.run_config | overrides,
            "surveys": "{{ flower_surveys }}",
            "host": "{{ inventory_hostname }}",
            "checkpoint": federation.checkpoint and file_digest(federation.checkpoint),
            "trial": federation.fingerprint,
            "follower": federation.follower,
            "kinds": {name: literal(kind) for name, kind in federation.devices.get("hosts", {}).items()},
            "devices": federation.devices_file and file_digest(federation.devices_file),
            "expects_gpus": bool(settings.clients_per_gpu and not settings.clients_per_host),
            "table": f"e2cfl_{federation.site.deployment}_{federation.entry.number}",
            "admitted": [*federation.site.addresses, *settings.admit],
        },
        "flower_clients_order": shared
        | {
            "host": "{{ inventory_hostname }}",
            "gpus": "{{ (flower_survey.stdout | from_json).gpus }}",
            "counts": "{{ flower_surveys | map(attribute='count') | list }}",
            "attached": "{{ 'Attached' in hostvars[flower_server].flower_start.stdout }}",
        },
    }


def _start(federation: Federation) -> list[Task]:
    checkpoint = {"src": literal(federation.checkpoint or ""), "dest": "{{ flower_home }}/resume.zip"}
    send = {"name": _SEND_CHECKPOINT, "ansible.builtin.copy": checkpoint, "when": _ON_SERVER}
    devices = {"src": literal(federation.devices_file or ""), "dest": "{{ flower_home }}/devices.json"}
    send_devices = {"name": "Send the devices", "ansible.builtin.copy": devices, "when": _ON_SERVER}
    return [
        *([send] if federation.checkpoint else []),
        *([send_devices] if federation.devices_file else []),
        _control("Count the GPUs and make the SuperNodes' keys", "survey", "flower_survey_order")
        | {"register": "flower_survey"},
        _control("Load the SuperLink", "start-server", "flower_server_order")
        | {"register": "flower_start", "when": _ON_SERVER},
        _control("Load the SuperNodes", "start-clients", "flower_clients_order") | {"when": _ON_CLIENTS},
        _control(_START_LINK, "await-server") | {"when": [_ON_SERVER, _IS_LOADING]},
        _control(_START_NODES, "join") | {"when": [_ON_CLIENTS, _IS_LOADING]},
    ]


def _judge() -> list[Task]:
    return [
        _control(_CLOSE, "close") | {"register": "flower_failure", "when": _ON_SERVER},
        _check("Check that training succeeded", "not flower_failure.stdout", "{{ flower_failure.stdout }}")
        | {"when": _ON_SERVER},
    ]


def _finalize(federation: Federation) -> list[Task]:
    archive = "flower/{{ inventory_hostname }}.zip"
    order = {"results": "{{ working_dir }}", "outputs": list(federation.settings.outputs), "archive": archive}
    found = "(flower_found.stdout | default('{}', true) | from_json)"
    folder = "/".join(filter(None, ["{{ working_dir }}", federation.subfolder]))
    # Its checksum would fail the fetch of a log that a process which cannot be stopped still writes.
    fetch = {"src": "{{ item.value }}", "dest": folder + "/{{ item.key }}", "flat": True}
    return [
        _shell("Stop Flower", _STOP),
        _shell("List Flower's logs and outputs", _LIST, order) | {"register": "flower_found"},
        {
            "name": _FETCH,
            "ansible.builtin.fetch": fetch | {"validate_checksum": False},
            "loop": f"{{{{ {found}.files | default({{}}) | dict2items }}}}",
            "when": "'..' not in item.key.split('/')",
        },
        {
            "name": "Unpack the small files, which came as one",
            "ansible.builtin.command": {
                "argv": ["{{ ansible_playbook_python }}", "-c", _UNPACK, f"{folder}/{archive}", folder]
            },
            "delegate_to": "localhost",
            "become": False,
            "when": f"'flower/' ~ inventory_hostname ~ '.zip' in {found}.files | default({{}})",
        },
        _check(
            "Check that the ServerApp wrote its outputs",
            f"not {found}.get('missing')",
            f"it did not write {{{{ {found}.get('missing', []) | join(', ') }}}}: check `outputs`",
        )
        | {"when": _ON_SERVER},
    ]


def _shell(name: str, script: str, order: dict[str, Any] | None = None) -> Task:
    if order is None:
        return {"name": name, "ansible.builtin.shell": {"cmd": script}}
    # Read at once: Ansible fails a task that ends with its input unread, and tells only of a broken pipe.
    arguments = {"cmd": f"order=$(cat)\n{script}", "stdin": "{{ flower_order | to_json }}"}
    return {"name": name, "ansible.builtin.shell": arguments, "vars": {"flower_order": order}}


def _control(name: str, command: str, order: str | None = None) -> Task:
    arguments: dict[str, Any] = {"argv": ["{{ flower_home }}/control", command]}
    if order:
        arguments["stdin"] = f"{{{{ {order} | to_json }}}}"
    return {"name": name, "ansible.builtin.command": arguments}


def _check(name: str, condition: str, message: str) -> Task:
    return {"name": name, "ansible.builtin.assert": {"that": condition, "fail_msg": message, "quiet": True}}
