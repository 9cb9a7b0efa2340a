"""The controller's part in debugging a simulation: its prompts, and a script for an IDE."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from e2cfl.runtime.protocol import ANSWERS, PROMPTS

SCRIPT = "debug.py"
_SCRIPT = '''"""Runs this simulation again in one process, with the app as it is now.

Start it with {python}
"""

import sys
from pathlib import Path

sys.path[:1] = {paths!r}

from e2cfl_runtime.simulation.standalone import main

main(Path(__file__).resolve().with_name("order.json"))
'''


@dataclass(frozen=True)
class Debugger:
    """Two named pipes, which any process of the run can open."""

    folder: Path
    prompts: int
    answers: int

    def answer(self, line: str | None) -> None:
        """None tells it that there is nobody to ask."""
        if line is not None:
            (self.folder / "used").touch()
        os.write(self.answers, b"\n" if line is None else f">{line}\n".encode(errors="replace"))


@contextmanager
def debugger_pipes() -> Iterator[Debugger]:
    with tempfile.TemporaryDirectory(prefix="e2cfl-debugger-") as folder:
        ends = []
        for name in (PROMPTS, ANSWERS):
            os.mkfifo(Path(folder, name))
            # Opened both ways, so that neither side waits for the other to open it.
            ends.append(os.open(Path(folder, name), os.O_RDWR))
        try:
            yield Debugger(Path(folder), *ends)
        finally:
            for each in ends:
                os.close(each)


def write_script(file: Path, python: str, variables: dict[str, str]) -> None:
    paths = [each for each in variables["PYTHONPATH"].split(os.pathsep) if each]
    file.write_text(_SCRIPT.format(python=python, paths=paths), encoding="utf-8")
