"""--run-config and --node-config, as Flower's own commands take them."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from e2cfl.errors import E2cflError
from e2cfl.flower.app import read_toml
from e2cfl.scenario.client_table import typed_value

_PAIR = re.compile(r"""([\w.-]+)=(?:"([^"]*)"|'([^']*)'|((?:\{\{.*?\}\}|[^\s"'])*))(?:\s+|$)""")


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


def read_node_config(texts: Sequence[str]) -> dict[str, Any] | str | None:
    """A value in quotes is text, and a key with no value is left out."""
    if len(texts) == 1 and "=" not in texts[0]:
        return texts[0]
    values: dict[str, Any] = {}
    for text in texts:
        if rest := _PAIR.sub("", text.strip()):
            hint = "write it like 'beds=10 data-path=sites/{{ partition_id }}', or name one .csv file"
            raise E2cflError(f"--node-config: '{rest.strip()}' is not key=value", hint)
        for match in _PAIR.finditer(text.strip()):
            key, double, single, bare = match.groups()
            if bare and re.fullmatch(r"-?\d+,\d+", bare):
                raise E2cflError(
                    f"--node-config: '{key}' is {bare}", "write a number with a point, or text in quotes"
                )
            values[key] = (double or single or "") if bare is None else typed_value(bare) if bare else None
    return values or None
