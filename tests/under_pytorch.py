"""Runs the `check_` functions of a module under a Python that has PyTorch, which the tests' own has not.

They all run in one process, since importing PyTorch takes longer than they do.
"""

import importlib
import subprocess
import sys
import traceback
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]


def run_checks(python, module):
    command = [python, "-B", "-m", __name__, module]
    done = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr


def main(module):
    sys.modules["e2cfl_runtime"] = importlib.import_module("e2cfl.runtime")
    importlib.import_module("torch").set_num_threads(1)
    checks = [
        each for name, each in vars(importlib.import_module(module)).items() if name.startswith("check_")
    ]
    failures = 0
    for check in checks:
        try:
            check()
        except Exception:
            traceback.print_exc()
            failures += 1
    if failures or not checks:
        sys.exit(f"{failures} of {len(checks)} checks failed")


if __name__ == "__main__":
    main(*sys.argv[1:])
