"""Reaching a deployment's hosts."""

import hashlib
import os
import shlex
import shutil
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from e2cfl.deployment.journal import Journal
from e2cfl.deployment.ssh_config import JUMP_PREFIX, SharedLogins, address_aliases, render_config
from e2cfl.deployment.state import state_root
from e2cfl.errors import E2cflError
from e2cfl.providers.values import Host
from e2cfl.system.files import private_folder, write_atomically
from e2cfl.system.parallel import in_parallel, pause

SSH_FAILED = 255


class Unreachable(E2cflError):
    pass


class CommandFailed(E2cflError):
    def __init__(self, name: str, code: int, cause: str) -> None:
        super().__init__(f"a command on {name} exited {code}: {cause}")
        self.cause = cause


class Ssh:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.config = journal.state.folder / "ssh_config"
        self._known_hosts = journal.state.folder / "known_hosts"
        # A socket's path holds about 100 bytes, too few for the state folder or macOS's TMPDIR.
        self._sockets = Path("/tmp", f"e2cfl-{journal.record.label.deployment}")

    @property
    def ansible_arguments(self) -> str:
        return shlex.join(["-F", str(self.config)])

    def write_config(self) -> None:
        hosts = self._journal.record.hosts
        lasting_hosts = state_root() / "known_hosts"
        for file in (self._known_hosts, lasting_hosts):
            file.touch(0o600)
        known = self._known_hosts.read_text().splitlines()
        known += [f"{host.name} {host.login.host_key}" for host in hosts if host.login.host_key]
        write_atomically(self._known_hosts, "".join(f"{line}\n" for line in dict.fromkeys(known)))
        proxy = self.config.with_name("jump_proxy.py")
        write_atomically(proxy, Path(__file__).with_name(proxy.name).read_text())
        logins = SharedLogins(proxy, self._sockets)
        write_atomically(
            self.config, render_config(hosts, self.config, self._known_hosts, lasting_hosts, logins)
        )

    def forget_keys(self, names: list[str]) -> None:
        """Forget the keys of hosts that are about to be other machines."""
        if self._known_hosts.exists():
            kept = [
                line for line in self._known_hosts.read_text().splitlines() if line.split(" ")[0] not in names
            ]
            write_atomically(self._known_hosts, "".join(f"{line}\n" for line in kept))

    def command(self, name: str, *options: str) -> list[str]:
        """The command line that opens a session; a remote command may follow it."""
        return ["ssh", "-F", str(self.config), *options, "--", name]

    def script_command(self, name: str, script: str, *options: str) -> list[str]:
        """The command line that has `sh` run the script, whatever the account's login shell is."""
        return [*self.command(name, *options), f"sh -c {shlex.quote(script)}"]

    def run(self, name: str, script: str, seconds: float, input_text: str = "", shared: bool = False) -> str:
        """Run the script. A `shared` login is the one that Ansible uses, and stays open until `close`."""
        try:
            result = subprocess.run(
                self.script_command(name, script, *(self.sharing(name) if shared else ())),
                input=input_text,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=seconds,
                # Out of reach of the terminal's Ctrl-C, which e2cfl handles in its own time.
                start_new_session=True,
            )
        except subprocess.TimeoutExpired:
            raise Unreachable(f"{name} did not answer within {seconds:.0f} s") from None
        cause = "\n".join(result.stderr.strip().splitlines()[-15:])
        if result.returncode == SSH_FAILED:
            raise Unreachable(f"{name} is unreachable: {cause or 'the connection closed'}")
        if result.returncode:
            raise CommandFailed(name, result.returncode, cause or result.stdout[-500:])
        return result.stdout

    def sharing(self, name: str) -> list[str]:
        """The options for the login that Ansible uses too."""
        hosts = self._journal.record.hosts
        login = next(host.login for host in hosts if host.name == name)
        # As Ansible names its sockets. If it ever differs, each side merely has a login of its own.
        identity = f"{address_aliases(hosts).get(name, name)}-None-{login.user or None}"
        socket = self.socket_folder() / hashlib.sha1(identity.encode()).hexdigest()[:10]
        # Ansible compresses too. That only costs time where the host is on this machine.
        compression = [] if login.proxy_command else ["-C"]
        return [*compression, "-oControlMaster=auto", "-oControlPersist=60", f"-oControlPath={socket}"]

    def answers(self, host: Host) -> bool:
        try:
            self.run(host.name, "true", 10)
        except E2cflError:
            return False
        return True

    def wait_until_up(self, host: Host, seconds: float, shared: bool = False) -> None:
        deadline = time.monotonic() + seconds
        delay = 0.1
        while True:
            try:
                self.run(host.name, "true", 30, shared=shared)
                return
            except Unreachable as error:
                if shared:
                    # A shared login hides what its ProxyCommand says.
                    return self.wait_until_up(host, deadline - time.monotonic())
                if (
                    "HOST IDENTIFICATION HAS CHANGED" in error.message
                    or "Host key verification" in error.message
                ):
                    hint = "if you know why it changed, remove the old key with the command above"
                    raise Unreachable(
                        f"the host key of {host.name} has changed. {error.message}", hint
                    ) from None
                # A new machine may refuse the key until it has booted; a lasting one always will.
                refused = host.login.lasting and "Permission denied" in error.message
                if refused or time.monotonic() > deadline:
                    hint = f"check that {host.login.address} is up, and its user, port and key"
                    raise Unreachable(error.message, hint) from None
            pause(delay)
            delay = min(delay * 2, 3)

    def socket_folder(self) -> Path:
        """Make the folder for the connections that Ansible keeps open."""
        if private_folder(self._sockets).lstat().st_uid != os.geteuid():
            raise E2cflError(f"{self._sockets} belongs to another user", "have it removed")
        return self._sockets

    def close(self) -> None:
        """End the shared connections."""

        def end(socket: Path) -> None:
            # A login to a jump host may carry another terminal's session: `stop` lets that one finish.
            order = "stop" if socket.name.startswith(JUMP_PREFIX) else "exit"
            command = ["ssh", "-F", os.devnull, "-S", str(socket), "-O", order, "host"]
            with suppress(subprocess.TimeoutExpired):
                subprocess.run(command, capture_output=True, timeout=30, start_new_session=True)

        in_parallel(end, [each for each in self._sockets.glob("*") if each.suffix != ".lock"])
        shutil.rmtree(self._sockets, ignore_errors=True)
