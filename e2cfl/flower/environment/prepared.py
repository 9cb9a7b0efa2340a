"""An app's environment as it was planned on the user's machine, for a loop that runs with no route out."""

import json
import os
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from e2cfl.flower.environment.lock import Lock, System
from e2cfl.system.relocation import original

VARIABLE = "E2CFL_PREPARED"
"""Names a JSON file with a `Prepared`."""


class PreparedEnvironment(BaseModel):
    lock: str
    python: str
    system: System
    order: dict[str, Any]
    """An `EnvironmentOrder`, whose files are all in the cache."""
    app_is_compiled: bool

    @property
    def whole_lock(self) -> Lock:
        return Lock(self.lock, self.python, self.system)


class Prepared(BaseModel):
    """Both go by the folder that the app has on the user's machine."""

    libraries: dict[str, str] = {}
    environments: dict[str, PreparedEnvironment] = {}


def prepared_libraries(folder: Path) -> str | None:
    return _prepared().libraries.get(str(original(folder)))


def prepared_environment(folder: Path) -> PreparedEnvironment | None:
    return _prepared().environments.get(str(original(folder)))


@cache
def _prepared() -> Prepared:
    file = os.environ.get(VARIABLE)
    return Prepared.model_validate(json.loads(Path(file).read_bytes()) if file else {})
