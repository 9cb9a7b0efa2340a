"""The options of Flower's programs. A release that is newer than these steps is taken to be like the last."""

from pathlib import Path

from ..common.flower_release import series
from ..protocol import ClientsOrder, FederationOrder, ServerOrder
from .home import Home
from .ports import anywhere, free_port
from .private_ports import LOOPBACK

OLDEST = (1, 25)
_CONFIG_FILE_SINCE = (1, 26)
_INSTALLS_DEPENDENCIES_SINCE = (1, 32)
# One after the other, its three interfaces moved from gRPC ports of their own to one HTTP port.
_APPS_USE_HTTP_SINCE, _CONTROL_USES_HTTP_SINCE, _NODES_USE_HTTP_SINCE = (1, 35), (1, 37), (1, 40)


def has_config_file() -> bool:
    """Tell whether a file in FLWR_HOME names the SuperLink, and not the app's pyproject.toml."""
    return series() >= _CONFIG_FILE_SINCE


def endpoint(address: str, port: int) -> str:
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


def superlink(home: Home, order: ServerOrder) -> tuple[list[str], tuple[str, int]]:
    """Return its arguments for `program`, and where it is controlled."""
    public = anywhere(order.address), order.port
    host, port = (LOOPBACK, free_port(LOOPBACK)) if order.tunnel else public
    command = [*_program(home, order, public, port), "superlink"]
    if order.insecure:
        command += ["--insecure"]
    else:
        command += ["--enable-supernode-auth", "--ssl-ca-certfile", str(home.authority)]
        command += ["--ssl-certfile", str(home.folder / "server.pem")]
        command += ["--ssl-keyfile", str(home.folder / "server.pem")]
    if series() >= _INSTALLS_DEPENDENCIES_SINCE:
        command += ["--disable-runtime-dependency-installation"]
    if series() >= _NODES_USE_HTTP_SINCE:
        return [*command, "--host", host, "--port", str(port)], ("::1" if ":" in host else LOOPBACK, port)
    control_port, apps_port = free_port(LOOPBACK), free_port(LOOPBACK)
    command += ["--fleet-api-address", endpoint(host, port)]
    command += ["--control-api-address", endpoint(LOOPBACK, control_port)]
    command += _apps_interface("--serverappio-api-address", apps_port)
    return command, (LOOPBACK, apps_port if series() >= _CONTROL_USES_HTTP_SINCE else control_port)


def supernode(home: Home, order: ClientsOrder, partition: int, key: Path) -> list[str]:
    partitions = sum(order.counts)
    server = order.address, order.port
    host, port = (LOOPBACK, free_port(LOOPBACK)) if order.tunnel else server
    command = [*_program(home, order, server, port), "--once", str(home.clients.ready)]
    command += ["supernode", "--superlink", endpoint(host, port)]
    command += ["--node-config", f"partition-id={partition} num-partitions={partitions}"]
    if order.insecure:
        command += ["--insecure"]
    else:
        command += ["--root-certificates", str(home.authority), "--auth-supernode-private-key", str(key)]
    return [*command, *_apps_interface("--clientappio-api-address", free_port(LOOPBACK))]


def _apps_interface(grpc_option: str, port: int) -> list[str]:
    if series() >= _APPS_USE_HTTP_SINCE:
        return ["--host", LOOPBACK, "--port", str(port)]
    return [grpc_option, endpoint(LOOPBACK, port)]


def _program(home: Home, order: FederationOrder, public: tuple[str, int], own_port: int) -> list[str]:
    command = [*([] if order.warm else ["--stock"]), "--app", str(home.app_file)]
    if order.tunnel:
        command += ["--tunnel", str(home.tunnel_key), *map(str, (*public, own_port))]
    return command
