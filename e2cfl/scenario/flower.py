"""The `flower` key of a workflow entry: a whole federation, whose server is the entry's host."""

import re
from ipaddress import ip_network
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from e2cfl.scenario.node_config import ClientData, NodeConfig
from e2cfl.scenario.section import Count, Many, Port, Section
from e2cfl.scenario.written import Written


def _joined(value: Any) -> Any:
    return ",".join(map(str, value)) if isinstance(value, list) else value


def _inside(path: str) -> str:
    parts = PurePosixPath(path).parts
    if not parts or path.startswith("/") or ".." in parts:
        raise ValueError(f"{path!r} is not inside the ServerApp's folder; write a relative path with no '..'")
    return path


def _absolute(path: str) -> str:
    if not path.startswith("/") or not set(path).isdisjoint("$:\n{"):
        raise ValueError(
            f"{path!r} cannot be the hosts' folder; write an absolute path with no '$', ':' or '{{'"
        )
    return path


def _network(text: str) -> str:
    try:
        return str(ip_network(text, strict=False))
    except ValueError:
        raise ValueError(f"{text!r} is not an address; write one like 192.0.2.7 or 2001:db8::/64") from None


def _quorum(value: Any) -> Any:
    if isinstance(value, str) and value.isdecimal():
        return int(value)
    if value != "all" and not (type(value) is int and value >= 0):
        raise ValueError(f"{value!r} is not a quorum; write a number of replies, or 'all'")
    return value


def flower_version(value: Any) -> str:
    # YAML reads 1.30 as the number 1.3, and Flower 1.3 is too old to be meant.
    text = (
        f"{value:.2f}" if isinstance(value, float) and re.fullmatch(r"1\.[1-9]", str(value)) else str(value)
    )
    if not re.fullmatch(r"\d+\.\d+(\.\d+((a|b|rc|\.dev|\.post)\d+)?)?", text):
        raise ValueError(f"{value!r} is not a version of Flower; write one like 1.36 or 1.36.0")
    return text


def _setting(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _setting(inner) for key, inner in value.items()}
    if not isinstance(value, bool | int | float | str):
        raise ValueError("Flower cannot take this setting; write text, a number, true or false")
    # Text, so that the app's default decides what it means.
    return str(value) if isinstance(value, Written) else value


Positive = Annotated[Count, Field(ge=1)]
Quorum = Annotated[int | Literal["all"], BeforeValidator(_quorum)]
FlowerVersion = Annotated[str, BeforeValidator(flower_version, json_schema_input_type=str | float)]


Seconds = Annotated[float, Field(ge=0, le=3600)]


class MessageCosts(Section):
    """benchmarks/message_costs.py measures the defaults."""

    server: Seconds = Field(
        0.015, description="The server's seconds for a message or a reply, one at a time."
    )
    server_per_megabyte: Seconds = Field(0.0022, description="Its further seconds for each megabyte.")
    client: Seconds = Field(0.038, description="A client's seconds for a message or a reply.")
    client_per_megabyte: Seconds = Field(0.0029, description="Its further seconds for each megabyte.")


class FlowerSection(Section):
    clients: Annotated[str, BeforeValidator(_joined)] = Field(description="The hosts that run SuperNodes.")
    clients_per_gpu: Positive | None = Field(None, description="SuperNodes for each GPU of a host.")
    clients_per_host: Positive | None = Field(
        None, description="SuperNodes on a host; 1 by default. With `clients_per_gpu`, for hosts with no GPU."
    )
    app: str = Field(".", description="The app's folder, from the artifacts folder.")
    run_config: dict[str, Annotated[Any, AfterValidator(_setting)]] = Field(
        {}, description="Overrides the app's `[tool.flwr.app.config]`. Values may be templates."
    )
    node_config: NodeConfig = None
    client_data: ClientData = None
    outputs: Many[Annotated[str, AfterValidator(_inside)]] = Field(
        (), description="Files, folders or patterns that the ServerApp writes, to fetch."
    )
    flwr: FlowerVersion | None = Field(
        None, description="The release of Flower to install, in place of the newest that the app allows."
    )
    python: str | None = Field(None, description="A Python on the hosts that has the app's dependencies.")
    wheels: str | None = Field(None, description="A folder of wheels to install from, with no index.")
    port: Port = Field(9092, description="Where the SuperLink listens.")
    quorum: Quorum | None = Field(
        None,
        description="The run fails when [fewer clients reply](metrics.md#the-quorum) in a round.",
    )
    join_timeout: Positive = Field(180, description="Seconds to wait for SuperNodes to come online.")
    timeout: Positive | None = Field(None, description="Seconds that training may take; no limit by default.")
    message_costs: MessageCosts = Field(
        MessageCosts.model_construct(),
        description="[Flower's own work](devices.md#flowers-own-work), for virtual time.",
    )
    warm: bool = Field(True, description="False runs Flower as it ships, with its slower rounds.")
    keep_loaded: Annotated[int, Field(ge=0, le=7 * 24 * 3600)] = Field(
        1800, description="Seconds for which idle hosts [keep the libraries loaded](rounds.md#between-runs)."
    )
    insecure: bool = Field(False, description="True turns off TLS and the SuperNodes' keys.")
    firewall: bool = Field(True, description="False lets whoever reaches the port run code on the hosts.")
    admit: Many[Annotated[str, AfterValidator(_network)]] = Field(
        (), description="More addresses that the firewall admits, such as that of a client's NAT."
    )
    folder: Annotated[str, AfterValidator(_absolute)] | None = Field(
        None, description="Where hosts keep environments and runs; by default, where there is room."
    )
