"""Taking link rules off hosts, from what the journal noted before they were put on."""

import shlex

from e2cfl.deployment.journal import Journal
from e2cfl.deployment.ssh import CommandFailed, Ssh
from e2cfl.errors import E2cflError
from e2cfl.progress import Progress
from e2cfl.providers.values import Host
from e2cfl.system.parallel import try_each

_SECONDS = 120
# The script comes on standard input, since a thousand links do not fit in an argument.
_AS_ROOT = """
PATH=$PATH:/usr/local/bin:/usr/sbin:/sbin
if [ "$(id -u)" = 0 ]; then sudo=
elif command -v sudo-g5k >/dev/null; then sudo=sudo-g5k
else sudo="sudo -n"; fi
{ echo "SSH_CONNECTION='$SSH_CONNECTION'"; cat; } | $sudo sh
"""


def run_as_root(journal: Journal, name: str, script: str) -> str:
    # In braces, the shell reads all of it before it runs any: a dropped connection cannot cut it short.
    whole = f"{{\nPATH=$PATH:/usr/sbin:/sbin; export LC_ALL=C\n{script}\n}} </dev/null\n"
    try:
        return Ssh(journal).run(name, _AS_ROOT, _SECONDS, whole)
    except CommandFailed as error:
        hint = "link rules need root or passwordless sudo, iproute2, and a kernel with ifb, htb and u32"
        raise E2cflError(f"cannot change the links of {name}: {error.cause}", hint) from None


def remove_rules(journal: Journal, progress: Progress) -> None:
    """Raise unless every host is as it was. What is left stays in the journal, for another try."""
    record = journal.record
    shaping = record.shaping
    if not (shaping.undo or shaping.external_delays or shaping.in_force):
        return
    with journal.editing():
        shaping.in_force = None
    failures = _undo(journal, record.hosts)
    for name in [name for name in shaping.external_delays if name in record.providers]:
        journal.provider(name, progress).set_external_delays(record.label, [])
    with journal.editing():
        shaping.external_delays = []
        shaping.undo = {host.name: shaping.undo[host.name] for host, _ in failures}
    if failures:
        causes = [error.message for _, error in failures]
        message = "\n  ".join(["link rules are left on some hosts:", *causes[:8]])
        raise E2cflError(message, "run `e2cfl destroy --network` once they answer")


def restore_lasting_hosts(journal: Journal, hosts: list[Host], progress: Progress) -> None:
    """Take the rules off, and only warn of a host that is gone, or `destroy` could never succeed."""
    shaping = journal.record.shaping
    for host, error in _undo(journal, [host for host in hosts if host.login.lasting]):
        progress.warn(
            f"link rules may be left on {host.login.address}: {error.message}\n"
            f"A reboot removes them, and so does: sudo sh -c {shlex.quote(shaping.undo[host.name])}"
        )
    with journal.editing():
        shaping.in_force = None
        for host in hosts:
            shaping.undo.pop(host.name, None)


def _undo(journal: Journal, hosts: list[Host]) -> list[tuple[Host, E2cflError]]:
    scripts = journal.record.shaping.undo
    shaped = [host for host in hosts if host.name in scripts]
    return try_each(lambda host: run_as_root(journal, host.name, scripts[host.name]), shaped)
