"""Numbers and JSON files that may be missing or damaged."""

import math
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from e2cfl.runtime.common.app.run_config import as_text

# Beyond this a value has diverged, and its square would overflow.
_LARGEST = 1e100

Model = TypeVar("Model", bound=BaseModel)


def finite(value: object) -> float:
    """Return the number, or NaN for all that cannot be drawn."""
    return float(value) if isinstance(value, int | float) and abs(value) < _LARGEST else math.nan


def known(value: float) -> float | None:
    return None if math.isnan(value) else value


def read_model(folder: Path, name: str, model: type[Model], latest: int, notes: list[str]) -> Model:
    """Read a JSON file. The model's defaults stand for one that cannot be used."""
    try:
        content = model.model_validate_json((folder / name).read_bytes())
    except FileNotFoundError:
        return model()
    except (OSError, ValidationError):
        notes.append(f"{name} cannot be read, and is left out")
        return model()
    if getattr(content, "format", latest) > latest:
        notes.append(f"{name} was written by a later e2cfl, and is left out")
        return model()
    return content


def shown(setting: Any) -> str:
    if isinstance(setting, float):
        return f"{setting:.15g}"
    return "" if setting is None else as_text(setting)
