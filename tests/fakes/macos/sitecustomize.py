"""Makes each Python that finds it on PYTHONPATH lack what macOS lacks, and say that it runs there."""

import contextlib
import errno
import os
import platform
import select
import signal
import socket
import sys
import sysconfig
from importlib import import_module

_LINUX_ONLY = {
    os: "sched_getaffinity sched_setaffinity pidfd_open setns unshare memfd_create eventfd pipe2 splice "
    "copy_file_range posix_fallocate posix_fadvise fdatasync waitid getxattr setxattr listxattr getresuid "
    "O_PATH O_TMPFILE O_NOATIME",
    select: "epoll",
    signal: "pidfd_send_signal sigtimedwait sigwaitinfo SIGRTMIN",
    socket: "SO_PEERCRED SO_PASSCRED SOCK_CLOEXEC TCP_KEEPIDLE TCP_USER_TIMEOUT AF_NETLINK",
}


def _refuse_kernel_files(path):
    if isinstance(path, str | bytes | os.PathLike) and f"{os.fsdecode(path)}/".startswith(
        ("/proc/", "/sys/")
    ):
        raise FileNotFoundError(errno.ENOENT, "macOS has no such file", path)


def _audit(event, arguments):
    if event in ("open", "os.listdir", "os.scandir"):
        _refuse_kernel_files(arguments[0])
    elif event == "ctypes.dlsym" and arguments[1] in ("prctl", "setns", "unshare", "syscall"):
        raise AttributeError(f"macOS has no {arguments[1]}")
    elif event in ("socket.bind", "socket.connect") and arguments[1][:1] in ("\0", b"\0"):
        raise FileNotFoundError(errno.ENOENT, "macOS has no abstract sockets")
    elif event == "socket.__new__" and arguments[2] == socket.SOCK_SEQPACKET:
        raise OSError(errno.EPROTONOSUPPORT, "macOS has no such sockets")


def _stat(path, *arguments, stat=os.stat, **keywords):
    _refuse_kernel_files(path)
    return stat(path, *arguments, **keywords)


def _confstr(name):
    raise ValueError(f"macOS has no {name}")


for module, names in _LINUX_ONLY.items():
    for name in names.split():
        vars(module).pop(name, None)
# These would look for their compiled parts for macOS.
sysconfig.get_config_vars()
for name in ("ctypes.util", "urllib.request", "shutil", "psutil"):
    with contextlib.suppress(ImportError):
        import_module(name)
sys.platform, os.stat, os.confstr = "darwin", _stat, _confstr
platform.system, platform.machine = lambda: "Darwin", lambda: "arm64"
sys.addaudithook(_audit)
