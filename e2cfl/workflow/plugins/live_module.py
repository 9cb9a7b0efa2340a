"""Spliced into Ansible's own `command` module, so that a command's output can be read while it runs.

It runs on the hosts, under Python 3.7 or later. The file's first line gives the command's pid.
"""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule as StockModule

# Hosts that share a machine, and so its /tmp, each name a folder of their own.
LIVE_FILE = Path(os.environ.get("E2CFL_HOST_FOLDER", "/tmp"), "@LIVE_FILE@")


class _Copying:
    def __init__(self, pipe: Any, copy: int) -> None:
        self.fileno, self.close, self._read, self._copy = pipe.fileno, pipe.close, pipe.read, copy

    def read(self, *size: int) -> Any:
        data = self._read(*size)
        with suppress(OSError):
            os.write(self._copy, data or b"")
        return data


class AnsibleModule(StockModule):
    def run_command(self, *arguments: Any, **options: Any) -> Any:
        try:
            with suppress(FileNotFoundError):
                LIVE_FILE.unlink()
            copy = os.open(LIVE_FILE, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
        except OSError:
            # The view is a convenience; the task must run all the same.
            return super().run_command(*arguments, **options)

        def start_copying(process: Any) -> None:
            with suppress(OSError):
                os.write(copy, b"e2cfl-pid %d\n" % process.pid)
                # Under `become`, the login user is the one who reads it.
                os.fchown(copy, int(os.environ.get("SUDO_UID", -1)), -1)
            if not self.no_log:
                process.stdout, process.stderr = (
                    _Copying(process.stdout, copy),
                    _Copying(process.stderr, copy),
                )

        try:
            return super().run_command(*arguments, before_communicate_callback=start_copying, **options)
        finally:
            with suppress(OSError):
                if os.path.samestat(os.fstat(copy), LIVE_FILE.stat()):
                    LIVE_FILE.unlink()
            os.close(copy)
