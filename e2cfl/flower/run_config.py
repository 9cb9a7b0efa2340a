"""--run-config, as `flwr run` takes it."""

import shlex
from pathlib import Path
from typing import Any

from e2cfl.errors import E2cflError
from e2cfl.flower.app import read_toml


def read_run_config(text: str) -> dict[str, Any]:
    try:
        if text.endswith(".toml") and "=" not in text:
            return read_toml(Path(text))
        pairs = [word.partition("=") for word in shlex.split(text)]
        if lone := [key for key, equals, _ in pairs if not (key and equals)]:
            raise ValueError(f"'{lone[0]}' is not key=value")
    except (OSError, ValueError) as error:
        raise E2cflError(
            f"--run-config: {error}", """write it like 'rounds=3 name="two words"', or name a .toml file"""
        ) from None
    return {key: value for key, _, value in pairs}
