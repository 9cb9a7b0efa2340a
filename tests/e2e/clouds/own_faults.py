"""Makes the controller itself go wrong, as it enters one of its functions once the servers run."""

import os
import resource
import signal
import sys
import threading
import time
from pathlib import Path

import e2cfl

OWN_FAULTS = ("exception", "full disk", "closed pipe", "signals")
_PACKAGE = f"{Path(e2cfl.__file__).parent}/"
_WATCHED = ("api/", "backends/", "results/", "workflow/", "reporting/__init__", "cli/display")


def arm(fault, step):
    """With no step, list the steps in the file `steps`."""
    has_servers, seen = False, set()

    def trace(frame, event, argument):
        nonlocal has_servers
        code = frame.f_code
        name = f"{code.co_filename.removeprefix(_PACKAGE)}:{code.co_qualname}"
        has_servers |= name.endswith("provision.<locals>.verify")
        # A generator is entered again for each item, and as its `with` ends.
        if not (has_servers and name.startswith(_WATCHED)) or "<" in code.co_name or name in seen:
            return
        seen.add(name)
        if step is None:
            with Path("steps").open("a") as file:
                file.write(f"{name}\n")
        elif name == step:
            _inject(fault)

    sys.settrace(trace)


def _inject(fault):
    if fault == "exception":
        raise RuntimeError("injected")
    if fault == "full disk":
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0))
    elif fault == "closed pipe":
        reader, writer = os.pipe()
        os.close(reader)
        for stream in (1, 2):
            os.dup2(writer, stream)
    else:

        def burst():
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGINT, signal.SIGHUP, signal.SIGINT):
                os.kill(os.getpid(), number)
                time.sleep(0.01)

        threading.Thread(target=burst, daemon=True).start()
