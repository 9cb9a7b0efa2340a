"""An app's settings. Values from a command line or a template take the types of their defaults."""

import json
import re
from contextlib import suppress
from typing import Any

from ..errors import RunError

_SWITCHES = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


def flattened(table: dict[str, Any]) -> dict[str, Any]:
    """Name the values of nested tables with dots, as Flower does."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{inner}": each for inner, each in flattened(value).items()}
        else:
            flat[key] = value
    return flat


def typed_like(defaults: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    defaults, typed = flattened(defaults), {}
    for key, value in flattened(given).items():
        if key not in defaults:
            raise RunError(f"run_config: the app has no setting '{key}'. It has: {', '.join(defaults)}")
        try:
            typed[key] = _convert(as_text(value), defaults[key])
        except (KeyError, TypeError, ValueError):
            cause = ", and a number holds no comma" if re.fullmatch(r"[\d.-]+,\d+", str(value)) else ""
            raise RunError(
                f"run_config: '{key}' is {value!r}{cause}; write it like {defaults[key]!r}"
            ) from None
    return typed


def as_text(value: Any) -> str:
    return str(value) if isinstance(value, str) else json.dumps(value)


def _convert(text: str, default: Any) -> Any:
    if isinstance(default, bool):
        return _SWITCHES[text.lower()]
    if isinstance(default, int):
        # A default of 0 often stands for 0.0.
        with suppress(ValueError):
            return int(text)
    if isinstance(default, int | float):
        return float(text.lower().replace(".inf", "inf"))
    return list(json.loads(text)) if isinstance(default, list) else text
