"""python -m e2cfl_runtime.simulation.on_ray.install FOLDER: makes the app's environment on a node.

FOLDER/installation has the order for `make_environment`, and the files that it names.
"""

import json
import os
import shutil
import sys
from pathlib import Path

from ...common.errors import RunError
from ...common.files import say
from ...common.installing.environment import activation, make_environment
from ...common.installing.host_survey import choose_cache
from ...common.installing.orders import EnvironmentOrder


def install(folder: Path) -> None:
    sent, cache = folder / "installation", choose_cache(None)
    order = EnvironmentOrder(**json.loads((sent / "order.json").read_text()))
    for file in sent.glob("*/*/*"):
        if not (stored := cache / file.relative_to(sent)).exists():
            stored.parent.mkdir(parents=True, exist_ok=True)
            Path(shutil.copy(file, f"{stored}.{os.getpid()}")).replace(stored)
    # Ray insists that all nodes have the driver's version of Python, which the lock is for.
    python = {"path": str(Path(sys.executable).resolve()), "archive": None}
    environment = make_environment(order._replace(cache=str(cache), python=python), say)
    result = [environment["python"], activation(environment, folder, dict(os.environ))]
    (folder / "environment.json").write_text(json.dumps(result))


if __name__ == "__main__":
    try:
        install(Path(sys.argv[1]))
    except (RunError, OSError) as error:
        sys.exit(str(error))
