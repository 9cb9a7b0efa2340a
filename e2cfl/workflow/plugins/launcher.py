"""Holds Ansible's imports and connections, and runs `ansible-playbook` for each order on its input."""

import gc
import json
import os
import shutil
import sys
from pathlib import Path

from e2cfl.system.controller_socket import events_descriptor, send_event


def main() -> None:
    events_descriptor()
    orders = os.fdopen(os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    # Imports make many objects and little garbage.
    gc.disable()

    from e2cfl.workflow.plugins import playbook

    playbook.prepare()
    # It served only the start, and a killed controller would leave it.
    shutil.rmtree(os.environ["ANSIBLE_LOCAL_TEMP"])
    gc.freeze()
    gc.set_threshold(50_000)
    gc.enable()
    for line in orders:
        order = json.loads(line)
        os.environ.update(order["environment"])
        with Path(order["log"]).open("ab") as log:
            for stream in (sys.stdout, sys.stderr):
                os.dup2(log.fileno(), stream.fileno())
        send_event(event="exit", code=playbook.run(order))


if __name__ == "__main__":
    main()
