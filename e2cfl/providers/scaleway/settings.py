"""The `scalewayinstances` block, and the keys that a service may add."""

import re
from dataclasses import dataclass
from ipaddress import ip_network
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from e2cfl.providers.base import ProviderSettings
from e2cfl.scenario.machines import Machine
from e2cfl.scenario.section import Many, Port, Section, matching

NAME = "scalewayinstances"
ANY_IPV4 = "0.0.0.0/0"
# The SDK's own list stops at pl-waw-2.
ZONES = (*(f"{region}-{n}" for region in ("fr-par", "nl-ams", "pl-waw") for n in (1, 2, 3)), "it-mil-1")

DEFAULT_IMAGE = "ubuntu_noble"
DEFAULT_GPU_IMAGE = "ubuntu_noble_gpu_os_13_nvidia"
_GPU_TYPE = re.compile(r"(L4|L40S|[HB]\d00|GPU|RENDER)-.*")
_UUID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def region_of(zone: str) -> str:
    return zone.rpartition("-")[0]


def gateway_zone(zone: str) -> str:
    """fr-par-3 has no gateways, and any gateway serves its whole region."""
    return "fr-par-1" if zone == "fr-par-3" else zone


def is_uuid(text: str) -> bool:
    return bool(_UUID.fullmatch(text))


def _address_range(value: str) -> str:
    try:
        return str(ip_network(value))
    except ValueError:
        raise ValueError(f"{value!r} is not an address or a range; write one such as 192.0.2.0/24") from None


def _protocol(value: Any) -> Any:
    return value.lower().replace("tcp+udp", "both") if isinstance(value, str) else value


Zone = Annotated[str, matching(r"[a-z]{2}-[a-z]{3}-\d", "a zone", "fr-par-2")]
Region = Annotated[str, matching(r"[a-z]{2}-[a-z]{3}", "a region", "fr-par")]
TypeName = Annotated[str, matching(r"[\w-]+", "a type", "DEV1-S or VPC-GW-S"), AfterValidator(str.upper)]
Image = Annotated[str, matching(r"[\w.-]+", "an image's label or id", DEFAULT_IMAGE)]
AddressRange = Annotated[str, AfterValidator(_address_range)]
Gigabytes = Annotated[int, Field(ge=10, le=10_000)]


class OpenPort(Section):
    """A port to open, also written as a list: `[public, private, role, protocol]`."""

    public: Port = Field(description="The port on the gateway; unused with `standalone`.")
    private: Port = Field(description="The port on the servers.")
    role: str = Field(description="Which servers: a layer, a service, `layer.service` or one of `roles`.")
    protocol: Annotated[Literal["tcp", "udp", "both"], BeforeValidator(_protocol)] = Field(
        "both", description="What is let through."
    )
    src_addr: Many[AddressRange] = Field((), description="Who may connect besides the deployment's hosts.")

    @model_validator(mode="before")
    @classmethod
    def _expand_list(cls, data: Any) -> Any:
        if not isinstance(data, list | tuple):
            return data
        if len(data) not in (3, 4):
            raise ValueError(f"{data!r} is not a port to open; write [public, private, role, protocol]")
        return dict(zip(("public", "private", "role", "protocol"), data, strict=False))

    def applies_to(self, machine: Machine) -> bool:
        return self.role.lower() in roles_of(machine)


def roles_of(machine: Machine) -> list[str]:
    names = [machine.layer, machine.service, f"{machine.layer}.{machine.service}", *machine.roles]
    return [name.lower() for name in names]


class ScalewayService(Section):
    commercial_type: TypeName | None = Field(None, description="Overrides the one in the provider's block.")
    image: Image | None = Field(None, description="Overrides the one in the provider's block.")
    root_volume_size: Gigabytes | None = Field(None, description="Overrides the one in the provider's block.")


@dataclass(frozen=True)
class ServerSpec:
    """What a server is made of."""

    type: str
    image: str
    gigabytes: int

    @property
    def has_gpu(self) -> bool:
        return bool(_GPU_TYPE.fullmatch(self.type))


class ScalewaySettings(ProviderSettings):
    config_file: str | None = Field(None, description="The configuration file; by default that of `scw`.")
    profile: str | None = Field(None, description="A profile in that file; by default the active one.")
    zone: Many[Zone] = Field((), description="A zone, or several to try in order; by default the profile's.")
    region: Region | None = Field(None, description="Where to rent when `zone` is not set.")
    architecture: Literal["standalone", "private_network"] = Field(
        "standalone", description="Public addresses, or a private network behind a gateway."
    )
    ipv6: bool = Field(False, description="Give each standalone server a public IPv6 address.")
    commercial_type: TypeName = Field("DEV1-S", description="The servers' type.")
    image: Image | None = Field(
        None,
        description="A marketplace label or an id; by default Ubuntu 24.04, with drivers on a GPU type.",
    )
    root_volume_size: Gigabytes | None = Field(
        None, description="The disk in GB; by default 20, or 125 with a GPU type or image."
    )
    gateway_type: TypeName = Field("VPC-GW-S", description="The gateway's type, with `private_network`.")
    bastion_key: str | None = Field(
        None, description="The path of a private key that the project knows; by default ssh's own keys."
    )
    ssh_src_addr: Many[AddressRange] = Field(
        (ANY_IPV4,), min_length=1, description="Who may reach SSH, on the servers or on the bastion."
    )
    ports_to_open: tuple[OpenPort, ...] = Field((), description="Ports for callers outside the deployment.")
    deadline_job: bool = Field(
        True,
        description="A Serverless Job powers the servers off at the deadline, even if this machine is off.",
    )
    terminate_timer_profile: str | None = Field(
        None,
        description="In place of that job, servers terminate themselves, with this profile's secret key.",
    )

    @property
    def private(self) -> bool:
        return self.architecture == "private_network"

    @property
    def routed_ipv6(self) -> bool:
        return self.ipv6 and not self.private

    def build(self, service: ScalewayService) -> ServerSpec:
        commercial_type = service.commercial_type or self.commercial_type
        gpu = bool(_GPU_TYPE.fullmatch(commercial_type))
        image = (service.image or self.image or (DEFAULT_GPU_IMAGE if gpu else DEFAULT_IMAGE)).lower()
        size = service.root_volume_size or self.root_volume_size or (125 if gpu or "gpu" in image else 20)
        return ServerSpec(commercial_type, image if is_uuid(image) else image.replace("-", "_"), size)
