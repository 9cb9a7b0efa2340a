"""Runs user-defined services, in a process of their own: enoslib and a plugin may do anything to theirs."""

import json
import logging
import re
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

import enoslib

from e2cfl.services.hosts import host_of
from e2cfl.services.service import Service
from e2cfl.system.controller_socket import events_descriptor, send_event
from e2cfl.system.masking import masked


class _ToController(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        send_event(event="log", service=record.name.removeprefix("e2cfl.services."), line=record.getMessage())


def _deploy(order: dict[str, Any]) -> None:
    file = Path(order["file"])
    sys.path.insert(0, str(file.parent))
    kind = runpy.run_path(str(file), run_name=file.stem).get(file.stem)
    if not (isinstance(kind, type) and issubclass(kind, Service)):
        raise TypeError(f"it must define `class {file.stem}(Service)`, with Service from e2cfl.services")
    service = kind([host_of(**host) for host in order["hosts"]], order["metadata"])
    service.deploy()
    if not service.service_extra_info:
        service.register_service()
    for name, fields in service.service_extra_info.items():
        if not re.fullmatch(r"[\w.-]+", name):
            raise ValueError(f"'{name}' cannot name a host; use letters, digits, '_' and '-' in sub_service")
        [host] = service.service_roles[name]
        send_event(event="registered", name=name, host=host.alias, fields=fields)


def main(orders_file: str) -> None:
    events_descriptor()
    enoslib.set_config(ansible_stdout="classic")
    logger = logging.getLogger("e2cfl.services")
    logger.setLevel(logging.INFO)
    logger.addHandler(_ToController())
    for order in json.loads(Path(orders_file).read_text()):
        try:
            _deploy(order)
        except Exception as error:
            traceback.print_exc()
            lines = [
                frame.lineno
                for frame in traceback.extract_tb(error.__traceback__)
                if frame.filename == order["file"]
            ]
            line = lines[-1] if lines else getattr(error, "lineno", 1)
            send_event(
                event="failed",
                file=order["file"],
                line=line,
                cause=masked(f"{type(error).__name__}: {error}")[:2000],
            )
            sys.exit(1)


if __name__ == "__main__":
    main(sys.argv[1])
