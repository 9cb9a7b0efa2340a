"""The plays of each phase. Their tasks call e2cfl/runtime/federation, which reads its orders as JSON."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from e2cfl.flower.federation import Federation, federations_of
from e2cfl.flower.runtime_files import runtime_digest
from e2cfl.runtime.common.app.run_config import as_text
from e2cfl.runtime.common.installing.orders import InstallOrder
from e2cfl.runtime.protocol import (
    KEEP_LOADED_VARIABLE,
    ClientsOrder,
    CollectOrder,
    DataOrder,
    FederationOrder,
    ServerOrder,
    SurveyOrder,
)
from e2cfl.scenario.workflow import Phase, Task
from e2cfl.system.files import file_digest
from e2cfl.workflow.expansion import ROLE, Connection, Expansion, GeneratedPlay, with_role
from e2cfl.workflow.groupings import ResolvedEntry
from e2cfl.workflow.yaml_text import literal

_ON_SERVER = "inventory_hostname == flower_server"
_ON_CLIENTS = "inventory_hostname in flower_client_hosts"
_IS_ATTACHED = "(hostvars[flower_server].flower_start.stdout | from_json).is_attached"
_COUNTS = "flower_surveys | map(attribute='gpus') | map('length') | list"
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
# Each bundle gets a folder of its own, as a run that is going on still reads the last one. The runtime has
# another, which keeps its bytecode.
_INSTALL = """\
set -e; cd {{ flower_home | quote }}
runtime=runtime-{{ flower_runtime }}; bundle=bundle-$(sha256sum bundle.tar | cut -c 1-12)
unpack() {
    folder=$1; shift; [ ! -d $folder ] || return 0
    rm -rf new; mkdir new; tar -xf bundle.tar --no-same-owner -C new "$@"; mv new $folder
}
unpack $runtime e2cfl_runtime
unpack $bundle $(tar -tf bundle.tar | cut -d / -f 1 | grep -vx e2cfl_runtime | sort -u)
export E2CFL_BUNDLE=$bundle
printf %s "$order" | PYTHONPATH=$runtime python3 -m e2cfl_runtime.federation.install "$PWD"
signs=$(command -v nvidia-smi || command -v rocm-smi || command -v amd-smi || true)
if [ "$signs$CUDA_VISIBLE_DEVICES$ROCR_VISIBLE_DEVICES{{ 'needed' if flower_needs_gpu else '' }}" ]; then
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


def expansions_of(entries: Sequence[ResolvedEntry]) -> list[Expansion]:
    """Expand the `flower` entries for hosts that do not exist yet."""
    return [expansion_of(each) for each in federations_of(entries)]


def expansion_of(federation: Federation) -> Expansion:
    server, port = federation.server, federation.settings.port
    return Expansion(
        entry=federation.entry,
        group=f"e2cfl_flower_{federation.entry.number}",
        members=federation.members,
        connections=[Connection(client, server, federation.address, port) for client in federation.clients],
        plays=partial(_plays_of, federation),
    )


def _plays_of(federation: Federation, phase: Phase) -> list[GeneratedPlay]:
    common = {
        "flower_server": federation.server.name,
        "flower_client_hosts": [client.name for client in federation.clients],
        "flower_homes": {member.name: literal(federation.home(member)) for member in federation.members},
        "flower_home": "{{ flower_homes[inventory_hostname] }}",
        "flower_gpu_hosts": federation.clients_that_need_gpus,
        "flower_needs_gpu": _filled("inventory_hostname in flower_gpu_hosts"),
    }
    line = (federation.entry.where / "flower").position(of_key=True).line

    def play(on_all: bool, variables: dict[str, Any], tasks: list[Task]) -> GeneratedPlay:
        marked = [task if ROLE in task.get("vars", {}) else with_role(task, "hidden") for task in tasks]
        return GeneratedPlay("Flower", line, on_all, variables, marked)

    if phase == "launch":
        return [
            play(True, common | _orders(federation), _start(federation)),
            play(False, common, [with_role(_control("Follow the training", "follow"), "follow")]),
            play(True, common, _judge()),
        ]
    if phase == "finalize":
        return [play(True, common, _finalize(federation))]
    files = {member.name: literal(federation.installation_file(member.name)) for member in federation.members}
    installation = "{{ lookup('file', flower_installation_files[inventory_hostname]) | from_json }}"
    variables: dict[str, Any] = {"flower_installation_files": files, "flower_installation": installation}
    variables["flower_runtime"] = runtime_digest()
    return [play(True, common | variables, _prepare(federation))]


def _prepare(federation: Federation) -> list[Task]:
    settings = federation.settings
    order = InstallOrder(
        python=settings.python,
        installation=None if settings.python else _filled("flower_installation.order"),
        filters=federation.needs_firewall and _filled(_ON_SERVER),
        is_client=_filled(_ON_CLIENTS),
        per_gpu=settings.clients_per_gpu,
        needs_gpu=_filled("flower_needs_gpu"),
    )
    send_packages = {
        "name": "Send the packages that the host cannot download",
        "ansible.builtin.copy": {"src": "{{ item.src }}", "dest": "{{ item.dest }}"},
        "loop": "{{ flower_installation.files }}",
        "loop_control": {"label": "{{ item.name }}"},
    }
    bundle = {"src": literal(federation.archive), "dest": "{{ flower_home }}/bundle.tar", "mode": "0600"}
    key = {"src": literal(federation.certificate), "dest": "{{ flower_home }}/server.pem", "mode": "0600"}
    send_key = {"name": "Send the SuperLink's key", "ansible.builtin.copy": key, "when": _ON_SERVER}
    return [
        _shell("Make Flower's folder", _MAKE_HOME),
        _step({"name": "Send the app", "ansible.builtin.copy": bundle}),
        *([] if settings.insecure else [send_key | {"diff": False}]),
        *([] if settings.python else [_step(send_packages)]),
        _step(_shell("Install Flower and the app's dependencies", _INSTALL, order._asdict())),
    ]


def _orders(federation: Federation) -> dict[str, Any]:
    settings = federation.settings
    found_port = _filled("(hostvars[flower_server].flower_survey.stdout | from_json).port")
    shared = FederationOrder(
        host=_filled("inventory_hostname"),
        address=federation.address,
        port=settings.port,
        clients=_filled("flower_client_hosts"),
        seed=federation.seed,
        insecure=settings.insecure,
        warm=settings.warm,
        keep_loaded=settings.keep_loaded,
        tunnel=federation.site.has_other_users,
        join_timeout=settings.join_timeout,
        node_configs=federation.node_configs,
    )
    survey = SurveyOrder(
        is_client=_filled(_ON_CLIENTS),
        per_gpu=settings.clients_per_gpu,
        per_host=settings.clients_per_host,
        # Asked again at each launch, since an upgrade can break the driver between two trials.
        needs_gpu=_filled("flower_needs_gpu"),
        finds_port_for=federation.address if federation.finds_port else None,
    )
    overrides = {key: literal(as_text(value)) for key, value in federation.overrides.items()}
    server = ServerOrder(
        **vars(shared),
        surveys=_filled("flower_surveys"),
        run_config=settings.run_config | overrides,
        quorum=settings.quorum,
        timeout=settings.timeout,
        checkpoint=file_digest(federation.checkpoint) if federation.checkpoint else None,
        devices=file_digest(federation.devices_file) if federation.devices_file else None,
        kinds={name: literal(kind) for name, kind in federation.devices.get("hosts", {}).items()},
        expects_gpus=bool(settings.clients_per_gpu and not settings.clients_per_host),
        firewall=federation.needs_firewall,
        table=f"e2cfl_{federation.site.deployment}_{federation.entry.number}",
        admitted=[*federation.site.addresses, *settings.admit],
        trial=federation.trial,
        follower=federation.follower,
    )
    clients = ClientsOrder(
        **vars(shared),
        gpus=_filled("(flower_survey.stdout | from_json).gpus"),
        counts=_filled(_COUNTS),
        is_attached=_filled(_IS_ATTACHED),
    )
    port = {"port": found_port} if federation.finds_port else {}
    return {
        "flower_surveys": _SURVEYS,
        "flower_clients": _filled(f"{_COUNTS} | sum"),
        "flower_survey_order": vars(survey),
        "flower_server_order": vars(server) | port,
        "flower_clients_order": vars(clients) | port,
    }


def _filled(expression: str) -> Any:
    """Stand for a value that Ansible works out on the host."""
    return f"{{{{ {expression} }}}}"


def _start(federation: Federation) -> list[Task]:
    checkpoint = {"src": literal(federation.checkpoint or ""), "dest": "{{ flower_home }}/resume.zip"}
    send = {"name": "Send the checkpoint", "ansible.builtin.copy": checkpoint, "when": _ON_SERVER}
    devices = {"src": literal(federation.devices_file or ""), "dest": "{{ flower_home }}/devices.json"}
    send_devices = {"name": "Send the devices", "ansible.builtin.copy": devices, "when": _ON_SERVER}
    return [
        *([_step(send)] if federation.checkpoint else []),
        *([send_devices] if federation.devices_file else []),
        _control("Count the GPUs and make the SuperNodes' keys", "survey", "flower_survey_order")
        | {"register": "flower_survey"},
        *(_own_data(federation) if federation.node_configs else []),
        _control("Load the SuperLink", "start-server", "flower_server_order")
        | {"register": "flower_start", "when": _ON_SERVER},
        _control("Load the SuperNodes", "start-clients", "flower_clients_order") | {"when": _ON_CLIENTS},
        _step(_control("Start the SuperLink", "await-server"))
        | {"when": [_ON_SERVER, f"not {_IS_ATTACHED}"]},
        _step(_control("Start the SuperNodes", "join")) | {"when": [_ON_CLIENTS, f"not {_IS_ATTACHED}"]},
    ]


def _own_data(federation: Federation) -> list[Task]:
    files = {each.name: literal(federation.node_configs_file(each.name)) for each in federation.clients}
    copy = {"src": "{{ flower_files[inventory_hostname] }}", "dest": "{{ flower_home }}/node-configs.json"}
    order = DataOrder(host=_filled("inventory_hostname"), counts=_filled(_COUNTS))
    tasks: list[Task] = [
        {"name": "Send the clients' settings", "ansible.builtin.copy": copy | {"mode": "0600"}}
        | {"vars": {"flower_files": files}, "diff": False},
        _step(
            _control("Check the clients' data", "check-data", "flower_order")
            | {"vars": {"flower_order": vars(order)}}
        ),
    ]
    return [task | {"when": _ON_CLIENTS} for task in tasks]


def _judge() -> list[Task]:
    return [
        with_role(_control("Read how the run ended", "close"), "close")
        | {"register": "flower_failure", "when": _ON_SERVER},
        _check("Check that training succeeded", "not flower_failure.stdout", "{{ flower_failure.stdout }}")
        | {"when": _ON_SERVER},
    ]


def _finalize(federation: Federation) -> list[Task]:
    archive = "flower/{{ inventory_hostname }}.zip"
    order = CollectOrder(
        results=_filled("working_dir"),
        outputs=list(federation.settings.outputs),
        archive=archive,
        host=_filled("inventory_hostname"),
    )
    found = "(flower_found.stdout | default('{}', true) | from_json)"
    folder = "/".join(filter(None, ["{{ working_dir }}", federation.subfolder]))
    # Its checksum would fail the fetch of a log that a process which cannot be stopped still writes.
    fetch = {"src": "{{ item.value }}", "dest": folder + "/{{ item.key }}", "flat": True}
    settings = federation.settings
    keeping = f"export {KEEP_LOADED_VARIABLE}=1\n" if settings.warm and settings.keep_loaded else ""
    return [
        _shell("Stop Flower", keeping + _STOP),
        _shell("List Flower's logs and outputs", _LIST, vars(order)) | {"register": "flower_found"},
        {
            "name": "Fetch Flower's logs and outputs",
            "vars": {ROLE: "step"},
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


def _step(task: Task) -> Task:
    return with_role(task, "step")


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
