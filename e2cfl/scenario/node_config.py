"""The keys that give each client its own settings and data, in a `flower` entry and on a service."""

import math
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from e2cfl.scenario.written import Written

_DESCRIPTION = "Each client's [own settings](clients.md), or a CSV file with a row for each."


def _setting(key: str, value: Any) -> Any:
    if isinstance(value, Written):
        is_word = isinstance(value.value, bool) and value.lower() not in ("true", "false")
        if is_word:
            raise ValueError(f"'{key}: {value}' may be text or a switch; write true or false, or '{value}'")
        value = value.value
    if value is not None and not isinstance(value, bool | int | float | str):
        raise ValueError(f"Flower cannot take '{key}'; write text, a number, true or false")
    if isinstance(value, float) and math.isnan(value):
        raise ValueError(f"'{key}' is not a number; write one, or leave it out")
    return value


def _node_config(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _setting(str(key), each) for key, each in value.items()}
    if not isinstance(value, str) or "=" in value:
        raise ValueError("these are no settings; write a mapping such as {beds: 10}, or name a CSV file")
    return value


def _client_data(value: Any) -> Any:
    paths = [value] if isinstance(value, str) else list(value.values()) if isinstance(value, dict) else value
    if not isinstance(paths, list) or not all(isinstance(each, str) and each for each in paths):
        raise ValueError('these are no paths; write them like {data-path: "sites/{{ partition_id }}"}')
    return {str(key): each for key, each in value.items()} if isinstance(value, dict) else paths


NodeConfig = Annotated[
    dict[str, Any] | str | None, BeforeValidator(_node_config), Field(description=_DESCRIPTION)
]
ClientData = Annotated[
    dict[str, str] | list[str] | None,
    BeforeValidator(_client_data, json_schema_input_type=dict[str, str] | list[str] | str),
    Field(description="Files or folders that are [sent to one client alone](clients.md#a-clients-own-data)."),
]
