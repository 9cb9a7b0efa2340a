"""flower/calibration.json: what a deployment's work cost, without its waits for links and for cores."""

from contextlib import suppress
from pathlib import Path

from pydantic import BaseModel

from e2cfl.scenario.flower import MessageCosts

CALIBRATION = "calibration.json"
FORMAT = 1
# Above this share, waits for a core are a large part of a rehearsal's times.
_SHORT_OF_CPU = 0.25


class Computing(BaseModel):
    seconds: float
    is_per_example: bool


class Calibration(BaseModel):
    format: int = FORMAT
    rounds: int
    """How many it is measured from."""
    computing: dict[str, dict[str, Computing]]
    """By kind of device, and then by kind of message, at a speed of 1."""
    message_costs: MessageCosts
    server_app_seconds: float
    """In a round."""
    shared_cores: int | None = None
    """Those of a rehearsal's machine."""
    share_short_of_cpu: float = 0.0
    """Of the time, in which all the cores of the server's machine were busy."""

    @property
    def is_short_of_cpu(self) -> bool:
        return bool(self.shared_cores) and self.share_short_of_cpu > _SHORT_OF_CPU


def was_short_of_cpu(folder: Path) -> bool:
    with suppress(OSError, ValueError):
        return Calibration.model_validate_json((folder / "flower" / CALIBRATION).read_bytes()).is_short_of_cpu
    return False
