"""Turns a child of the hub into a host: its namespaces, file system, network and sshd."""

import os
import shutil
import socket
import subprocess
from pathlib import Path
from typing import Any

from e2cfl.providers.local import addresses, kernel
from e2cfl.providers.local.image import SYSTEM_FOLDERS, Layer, within
from e2cfl.providers.local.requirements import SYSTEM_PATH, program

_DEVICES = ("null", "zero", "full", "random", "urandom", "tty", "nvidia*", "dri", "kfd")
_SSHD_SETTINGS = """\
HostKey /etc/e2cfl/host-key
UsePAM no
StrictModes no
PasswordAuthentication no
KbdInteractiveAuthentication no
PermitUserEnvironment yes
# The default costs most of a login's time, to protect traffic that never leaves this machine.
# Paramiko knows only the second name.
KexAlgorithms curve25519-sha256,curve25519-sha256@libssh.org
MaxSessions 100
MaxStartups 100
Subsystem sftp internal-sftp
"""


def link_name(index: int) -> str:
    """The host's network namespace, and its link's end on the hub's bridge."""
    return f"host{index}"


def shared_folder(number: int) -> Path:
    return Path("shared", str(number))


def boot(index: int, testbed: dict[str, Any], layers: list[Layer]) -> None:
    """Returns in the calling process, while a child of it becomes the host's init."""
    kernel.enter_network(Path("/run/netns", link_name(index)))
    kernel.unshare(kernel.NEW_MOUNTS | kernel.NEW_PIDS | kernel.NEW_UTS | kernel.NEW_IPC)
    if os.fork():
        return
    socket.sethostname(addresses.hostname(testbed["names"][index]))
    _raise_link(index, testbed["egress"])
    # Relative paths keep the state folder's name, with its commas or colons, out of mount options.
    disk = Path(link_name(index))
    root = disk / "root"
    _mount_system(disk, root, layers, testbed["rootless"])
    _mount_kernel_folders(root, testbed["rootless"])
    host_key = Path(f"host-key-{index}").read_text()
    for target, source in testbed["writable"].items():
        kernel.bind(Path(source), within(root, target))
    for number, target in enumerate(testbed["mounts"]):
        kernel.bind(shared_folder(number), within(root, target))
    # Hosts share apps' environments with each other and with later runs.
    kernel.bind(Path(testbed["cache"]), within(root, testbed["cache"]))
    os.chdir(root)
    kernel.mount(".", Path("/"), flags=kernel.MOVE)
    os.chroot(".")
    _write_settings(testbed, host_key)
    for port in testbed["loopback_ports"]:
        relay = [f"TCP-LISTEN:{port},bind=127.0.0.1,fork", f"TCP:{addresses.MACHINE_LOOPBACK}:{port}"]
        subprocess.Popen(["socat", *relay], env={"PATH": SYSTEM_PATH})
    sshd = [program("sshd"), "-D", "-e", "-f", "/etc/e2cfl/sshd_config"]
    script = testbed["scripts"].get(testbed["names"][index])
    main = ["/bin/sh", "-ec", script, "sh", *sshd] if script else sshd
    os.execve(program("catatonit"), ["init", "--", *main], {"PATH": SYSTEM_PATH})


def _raise_link(index: int, egress: bool) -> None:
    commands = [
        "link set lo up",
        f"address add {addresses.ipv4(index)}/{addresses.IPV4_NETWORK.prefixlen} dev eth0",
        f"address add {addresses.ipv6(index)}/{addresses.IPV6_NETWORK.prefixlen} dev eth0 nodad",
        "link set eth0 up",
    ]
    # With a default route and no uplink, apt and pip would stall instead of failing.
    if egress:
        commands.append(f"route add default via {addresses.HUB_IPV4}")
    # Else IPv6 waits a second or two for its link-local address.
    Path("/proc/sys/net/ipv6/conf/eth0/accept_dad").write_text("0")
    subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True, timeout=120)


def _mount_system(disk: Path, root: Path, layers: list[Layer], rootless: bool) -> None:
    root.mkdir(parents=True)
    kernel.bind(root, root)
    for number, layer in enumerate(layers):
        upper, work, target = disk / f"upper{number}", disk / f"work{number}", within(root, layer.target)
        for folder in (upper, work, target):
            folder.mkdir(parents=True, exist_ok=True)
        shutil.copymode(layer.target, upper)
        options = f"lowerdir={':'.join(map(str, layer.lower))},upperdir={upper},workdir={work}"
        try:
            # `volatile` skips the syncs that dpkg and unmounting would wait for; these disks are throwaway.
            kernel.mount("overlay", target, "overlay", 0, f"{options},volatile{',userxattr' * rootless}")
        except OSError as error:
            advice = (
                "set E2C_STATE_DIR to a folder on a local disk: NFS and overlays cannot hold hosts' disks"
            )
            raise OSError(f"{error.strerror}; {advice}") from error
    for link in filter(Path.is_symlink, SYSTEM_FOLDERS):
        within(root, link).symlink_to(link.readlink())
    for name in ("tmp", "root", "home", "mnt", "srv", "run", "proc", "sys", "dev"):
        (root / name).mkdir()
    (root / "tmp").chmod(0o1777)


def _mount_kernel_folders(root: Path, rootless: bool) -> None:
    kernel.mount("proc", root / "proc", "proc", kernel.NO_SUID_DEV_EXEC)
    kernel.mount("sysfs", root / "sys", "sysfs", kernel.NO_SUID_DEV_EXEC | kernel.READ_ONLY)
    for name in ("run", "dev"):
        kernel.mount("tmpfs", root / name, "tmpfs", options="mode=755")
    for name in ("run/sshd", "run/lock", "dev/pts", "dev/shm"):
        (root / name).mkdir()
    for name in ("run/lock", "dev/shm"):
        (root / name).chmod(0o1777)
    for pattern in _DEVICES:
        for device in Path("/dev").glob(pattern):
            if rootless or not device.is_char_device():
                kernel.bind(device, within(root, device))
            else:
                # Through a bind mount, root's chmod on a host would change the machine's own node.
                os.mknod(within(root, device), device.stat().st_mode, device.stat().st_rdev)
                shutil.copymode(device, within(root, device))
    kernel.mount("devpts", root / "dev/pts", "devpts", options="newinstance,ptmxmode=0666,mode=620,gid=5")
    links = {"ptmx": "pts/ptmx", "fd": "/proc/self/fd", "stdin": "fd/0", "stdout": "fd/1", "stderr": "fd/2"}
    for name, target in links.items():
        (root / "dev" / name).symlink_to(target)


def _write_settings(testbed: dict[str, Any], host_key: str) -> None:
    """Runs inside the host, so that no link can lead a write out to the machine."""
    known_hosts = ["127.0.0.1 localhost", "::1 localhost ip6-localhost"]
    for index, name in enumerate(testbed["names"]):
        known_hosts.append(f"{addresses.ipv4(index)} {addresses.hostname(name)} {name}")
        known_hosts.append(f"{addresses.ipv6(index)} {addresses.ipv6_name(name)}")
    users = [line.partition(":")[0] for line in Path("/etc/passwd").read_text().splitlines()]
    public = {
        "/etc/hostname": socket.gethostname() + "\n",
        "/etc/hosts": "\n".join(known_hosts) + "\n",
        "/etc/resolv.conf": f"nameserver {addresses.NAME_SERVER}\n",
        "/etc/e2cfl/sshd_config": _SSHD_SETTINGS,
    }
    if testbed["rootless"]:
        # dpkg cannot replace files that belong to the machine's root.
        public["/etc/apt/apt.conf.d/99e2cfl"] = 'APT::Get::Upgrade "false";\n'
        for log in ("dpkg.log", "alternatives.log", "apt/history.log", "apt/term.log", "apt/eipp.log.xz"):
            public[f"/var/log/{log}"] = ""
        public["/var/cache/apt/archives/lock"] = ""
    private = {
        # sshd takes the usual `!` for a locked account.
        "/etc/shadow": "".join(f"{user}:*:19000:0:99999:7:::\n" for user in users),
        "/etc/e2cfl/host-key": host_key,
        "/root/.ssh/authorized_keys": testbed["authorized_key"] + "\n",
        "/root/.ssh/environment": "".join(
            f"{name}={value}\n" for name, value in testbed["environment"].items()
        ),
        **{f"/root/{name}": text for name, text in testbed["home_files"].items()},
    }
    for name, text in (public | private).items():
        path = Path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.touch(0o600 if name in private else 0o644)
        path.write_text(text)
