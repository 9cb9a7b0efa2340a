"""The `g5k` block of a scenario, and the keys that it adds to a service."""

import re
from contextlib import suppress
from datetime import datetime, timedelta
from ipaddress import ip_network
from typing import Annotated, Any, Literal, Self
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from e2cfl.providers.base import ProviderSettings
from e2cfl.scenario.machines import Machine
from e2cfl.scenario.section import Many, Port, Section, Walltime, matching

PARIS = ZoneInfo("Europe/Paris")
DEFAULT_WALLTIME = timedelta(hours=1)
CLUSTER = r"[a-z][a-z0-9]*"


def paris_clock(moment: datetime) -> str:
    return f"{moment.astimezone(PARIS):%Y-%m-%d %H:%M} Paris time"


def _paris_time(value: Any) -> datetime:
    if match := re.fullmatch(r"(2\d{3})-(\d\d?)-(\d\d?)[ T](\d\d?):(\d\d)(?::(\d\d))?", str(value).strip()):
        year, month, day, hour, minute, second = map(int, match.groups("0"))
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, second, tzinfo=PARIS)
    raise ValueError(f"{value!r} is not a date and time; write it in Paris time, like 2031-03-24 19:00:00")


def _prefix(value: str) -> str:
    try:
        network = ip_network(value)
    except ValueError as error:
        raise ValueError(f"{error}; write an IPv6 address or prefix, like 2001:db8::/48") from None
    if network.version != 6 or "%" in value:
        raise ValueError(f"{value!r} is not a global IPv6 address; this firewall only opens to IPv6")
    return str(network)


# These values end up in OAR expressions and in URLs.
Cluster = Annotated[
    str, matching(f"(?a)(?i:{CLUSTER})", "a cluster's name", "parasilo"), AfterValidator(str.lower)
]
JobType = Annotated[str, matching(r"(?a)\w[\w=.:,/-]*", "a job type", "deploy")]
Project = Annotated[str, matching(r"(?a)\w[\w.-]*", "a project's name", "my-group")]


class FirewallRule(Section):
    services: Many[str] = Field(min_length=1, description="The services whose nodes are opened, by name.")
    ports: Many[Port] = Field((), description="The ports to open; needed unless `proto` is `all`.")
    proto: Literal["tcp+udp", "tcp", "udp", "all"] = Field("tcp+udp", description="The protocols to admit.")
    src_addr: Many[Annotated[str, AfterValidator(_prefix)]] = Field(
        (), description="IPv6 addresses or prefixes to admit, besides the deployment's own hosts."
    )

    @model_validator(mode="after")
    def _ports_suit_the_protocol(self) -> Self:
        if self.proto == "all" and self.ports:
            raise ValueError("proto: all opens every port; remove `ports`, or choose tcp, udp or tcp+udp")
        if self.proto != "all" and not self.ports:
            raise ValueError("the rule names no port; add `ports`")
        return self

    def covers(self, service: str) -> bool:
        return service.lower() in map(str.lower, self.services)

    def applies_to(self, machine: Machine) -> bool:
        return self.covers(machine.service)


class G5kSettings(ProviderSettings):
    cluster: Cluster | None = Field(None, description="The cluster of the services that name none.")
    queue: Literal["default", "abaca", "production", "testing", "besteffort"] = Field(
        "default", description="The OAR queue. `abaca` and `production` are the same one."
    )
    project: Project | None = Field(None, description="The group that the jobs are accounted to.")
    reservation: Annotated[datetime, BeforeValidator(_paris_time)] | None = Field(
        None, description="When the jobs start, in Paris time; by default as soon as possible."
    )
    queue_timeout: Walltime = Field(
        timedelta(hours=2), description="How long to wait for the nodes, from now or from `reservation`."
    )
    job_type: Many[JobType] = Field((), description="OAR job types. `deploy` installs `env_name`.")
    env_name: Annotated[str, matching(r"(?a)\w\S*", "a name or a URL", "debian12-nfs")] | None = Field(
        None, description="The system to install, by name or URL."
    )
    key_name: str | None = Field(
        None, description="The path of a public key that root accepts; by default your own."
    )
    monitor: Annotated[str, matching(r"(?a)[\w.*+?|,-]+", "a metric pattern", "prom_.*")] | None = Field(
        None, description="The Kwollect metrics to turn on, as a pattern."
    )
    ipv6: bool = Field(False, description="Give each node its IPv6 address.")
    firewall_rules: Many[FirewallRule] = Field(
        (), description="Ports that hosts outside Grid'5000 may reach."
    )

    @property
    def deploys(self) -> bool:
        return "deploy" in self.job_type or self.env_name is not None


class G5kService(Section):
    cluster: Cluster | None = Field(None, description="Overrides the one under `g5k`.")
