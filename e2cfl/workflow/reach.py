"""Before prepare: can each host reach those that it depends on?

Nothing listens yet, so a refused connection proves the path, and silence betrays a filter.
"""

import json
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from ipaddress import ip_address, ip_network

from e2cfl.deployment.journal import Journal
from e2cfl.deployment.ssh import Ssh
from e2cfl.errors import E2cflError
from e2cfl.progress import Progress
from e2cfl.system import timeouts
from e2cfl.system.parallel import in_parallel
from e2cfl.workflow.expansion import Expansion
from e2cfl.workflow.groupings import ResolvedEntry
from e2cfl.workflow.members import Member
from e2cfl.workflow.peer_addresses import peer_addresses_in

_PRIVATE = [ip_network(network) for network in ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16")]
_BARE_FIELDS = {"url": "__address__", "url4": "__address4__", "url6": "__address6__"}
_CAUSES = {
    "peer-address": "missing address: {peer} has no IPv{family} address; see its provider's `ipv6` setting",
    "own-address": "missing address: {source} has no IPv6 address to reach {peer} from; set `ipv6: true`",
    "name": "missing address: {source} cannot resolve {address}, the name of {peer}; use `url4` or `url6`",
    "route": "missing route: {source} has no route to {peer} ({address}); between providers, use `url6`",
    "filter": "filtered: {source} gets no answer from {peer} ({address}) on port {port}; "
    "open it in `firewall_rules`, or in the machine's own firewall",
}
_PROBE = """
import errno, json, socket, sys, time

def attempt(address, port):
    kind = socket.SOCK_STREAM if port else socket.SOCK_DGRAM
    try:
        family, _, _, _, target = socket.getaddrinfo(address, port or 9, 0, kind)[0]
        with socket.socket(family, kind) as probe:
            probe.settimeout(3)
            probe.connect(target)
    except socket.gaierror:
        return "name"
    except ConnectionRefusedError:
        pass
    except OSError as error:
        return "filter" if error.errno in (None, errno.ETIMEDOUT, errno.EACCES, errno.EPERM) else "route"
    return "reached"

def verdict(target):
    # A firewall rule that was just added can take a moment to hold.
    deadline = time.time() + float(sys.argv[2])
    while True:
        found = attempt(*target)
        if found != "filter" or time.time() > deadline:
            return found
        time.sleep(0.2)

targets, each = json.loads(sys.argv[1]), map
if len(targets) > 1:
    each = __import__("concurrent.futures").futures.ThreadPoolExecutor(200).map
print(json.dumps(list(each(verdict, targets))))
"""


@dataclass(frozen=True)
class _Path:
    source: str
    peer: str
    address: str | None
    family: int
    port: int | None  # with none, only the route is looked up


def check_reach(
    entries: Sequence[ResolvedEntry], expansions: Sequence[Expansion], journal: Journal, progress: Progress
) -> None:
    members = {
        member.name: member for resolved in entries for member in [*resolved.members, *resolved.others]
    }
    certain = {
        _Path(
            each.source.name, each.target.name, each.address, 6 if ":" in each.address else 4, each.port
        ): True
        for expansion in expansions
        for each in expansion.connections
        if each.source.host != each.target.host
    }
    for resolved in entries:
        for path, is_certain in _paths(resolved):
            certain[path] = certain.get(path, False) or is_certain
    by_source: dict[str, list[_Path]] = {}
    for path in certain:
        by_source.setdefault(path.source, []).append(path)
    if not by_source:
        return
    with progress.step("Checking that hosts reach those they depend on"):
        found = in_parallel(lambda name: _faults(members[name], by_source[name], journal), by_source)
        faults = [fault for faults in found for fault in faults]
        for cause in [cause for path, cause in faults if not certain[path]][:8]:
            progress.warn(cause)
        if causes := [cause for path, cause in faults if certain[path]]:
            message = "\n  ".join(["some hosts cannot reach those they depend on:", *causes[:8]])
            raise E2cflError(message, "`--skip-reach-check` deploys all the same")


def _paths(resolved: ResolvedEntry) -> Iterator[tuple[_Path, bool]]:
    """Yield each path with whether the workflow is sure to need it."""
    uses = list(peer_addresses_in(resolved.entry))
    for member in resolved.members:
        peers = resolved.shared_peers | {
            prefix: own[member.name] for prefix, own in resolved.own_peers.items()
        }
        for prefix, peer in peers.items():
            if peer.host == member.host:
                continue
            named = [use for use in uses if use.prefix == prefix]
            for use in named:
                family = 6 if "6" in use.field else 4
                key = _BARE_FIELDS.get(use.field, use.field)
                # With no port, the address may be only written down somewhere.
                needed = use.certain and bool(use.port or key not in peer.fields)
                yield _Path(member.name, peer.name, peer.fields.get(key), family, use.port), needed
            if not named and prefix in resolved.own_peers:
                family = 6 if member.host.ipv6 and peer.host.ipv6 else 4
                address = peer.host.ipv6 if family == 6 else peer.host.ipv4
                yield _Path(member.name, peer.name, address, family, None), False


def _faults(member: Member, paths: list[_Path], journal: Journal) -> list[tuple[_Path, str]]:
    verdicts = {path: "peer-address" for path in paths if path.address is None}
    if probed := [path for path in paths if path.address]:
        patience = timeouts.seconds("E2C_REACH_SECONDS")
        targets = json.dumps([[path.address, path.port] for path in probed])
        probe = shlex.join(["python3", "-S", "-c", _PROBE, targets, str(patience)])
        # A host with no Python yet can only be running `raw` tasks; it goes unchecked.
        script = f"if command -v python3 >/dev/null; then {probe}; else echo []; fi"
        answer = Ssh(journal).run(member.host.name, script, 60 + patience + len(probed) / 5, shared=True)
        verdicts |= zip(probed, json.loads(answer.splitlines()[-1]), strict=False)
    faults = []
    for path, verdict in verdicts.items():
        # The Internet may drop packets for another provider's private network in silence, as a filter does.
        if verdict == "filter" and _is_foreign_and_private(path, member, journal):
            verdict = "route"
        if verdict == "route" and path.family == 6 and not member.host.ipv6:
            verdict = "own-address"
        if verdict != "reached":
            faults.append((path, _CAUSES[verdict].format_map(vars(path))))
    return faults


def _is_foreign_and_private(path: _Path, source: Member, journal: Journal) -> bool:
    record = journal.record
    return any(
        path.address == peer.ipv4
        and record.provider_of(peer) != record.provider_of(source.host)
        and any(ip_address(peer.ipv4) in network for network in _PRIVATE)
        for peer in record.hosts
        if peer.ipv4
    )
