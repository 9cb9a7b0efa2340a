"""The machine's package index, proxy and certificate settings, as hosts need them."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from e2cfl.providers.local import addresses

# Not all of PIP_*: some, such as PIP_USER, describe this machine and would break a host.
_VARIABLE = re.compile(
    r"(?i:(http|https|ftp|all|no)_proxy)"
    r"|PIP_((EXTRA_)?INDEX_URL|NO_INDEX|FIND_LINKS|TRUSTED_HOST|(CLIENT_)?CERT|PROXY|CONFIG_FILE|CONSTRAINT"
    r"|(DEFAULT_)?TIMEOUT|RETRIES|DISABLE_PIP_VERSION_CHECK)"
    r"|UV_(\w*INDEX\w*|FIND_LINKS|NATIVE_TLS|INSECURE_HOST|HTTP_TIMEOUT)"
    r"|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|GIT_SSL_CAINFO|NODE_EXTRA_CA_CERTS"
    r"|GRPC_DEFAULT_SSL_ROOTS_FILE_PATH|HF_ENDPOINT|HF_HUB_(\w+_TIMEOUT|DISABLE_XET)"
)
_HOME_FILES = (".config/pip/pip.conf", ".pip/pip.conf", ".config/uv/uv.toml")
_SYSTEM_FILES = ("pip.conf", "xdg/pip/pip.conf", "apt/apt.conf", "apt/apt.conf.d/*", "apt/sources.list*/*")
_PATH_SETTING = re.compile(
    r"^(?:(?:client-)?cert|find-links|(?:extra-)?index-url|constraint)\s*[=:](.*(?:\n\s.*)*)", re.M
)
_LOOPBACK_PORT = re.compile(r"(?:localhost|127\.0\.0\.1):(\d{2,5})")
_SEEN_BY_HOSTS = ("/usr", "/etc", "/var", "/opt")


@dataclass(frozen=True)
class Inherited:
    environment: dict[str, str]
    home_files: dict[str, str]
    paths: list[Path]
    """Certificates and wheel folders that the settings name, and that hosts would not see."""
    loopback_ports: list[int]
    """Of proxies and indexes that listen on the machine's loopback."""


def from_machine(host_names: list[str]) -> Inherited:
    environment = {
        name: value for name, value in os.environ.items() if _VARIABLE.fullmatch(name) and "\n" not in value
    }
    home_files = {name: _text(Path.home() / name) for name in _HOME_FILES if (Path.home() / name).is_file()}
    user_files = [*home_files.values(), _text(Path(environment.get("PIP_CONFIG_FILE", "")))]
    system_files = [_text(path) for pattern in _SYSTEM_FILES for path in Path("/etc").glob(pattern)]
    values = [*environment.values(), *(value for text in user_files for value in _PATH_SETTING.findall(text))]
    named = {Path(word.removeprefix("file://")) for value in values for word in [value, *value.split()]}
    paths = [
        path
        for path in named
        if path.is_absolute() and os.path.exists(path) and not any(map(path.is_relative_to, _SEEN_BY_HOSTS))  # noqa: PTH110
    ]
    ports = {
        int(port) for text in [*values, *user_files, *system_files] for port in _LOOPBACK_PORT.findall(text)
    }
    if any(name.lower().endswith("_proxy") for name in environment):
        # A proxy outside the testbed cannot reach the hosts. Loopback is not added, since no real site would.
        direct = [environment.get("no_proxy") or environment.get("NO_PROXY")]
        for index, name in enumerate(host_names):
            direct += [name, addresses.ipv4(index), addresses.ipv6(index)]
        environment["no_proxy"] = environment["NO_PROXY"] = ",".join(filter(None, direct))
    return Inherited(environment, home_files, paths, sorted(ports))


def _text(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() and os.access(path, os.R_OK) else ""
