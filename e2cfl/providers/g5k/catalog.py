"""What Grid'5000 says of its clusters, nodes and systems."""

from ipaddress import IPv4Address, IPv6Address

from pydantic import AliasPath, BaseModel, Field

from e2cfl.errors import ProviderError, suggest
from e2cfl.providers.g5k.api import Api, Refused

_OTHER_NAME = {"abaca": "production", "production": "abaca"}


class Cluster(BaseModel):
    uid: str
    site: str = ""
    exotic: bool = False
    queues: list[str] = []

    def queue_for(self, asked: str) -> str | None:
        """The queue under the name that this cluster knows, or None if it is not in it."""
        if asked == "besteffort" or not self.queues:
            return asked
        return next((name for name in (asked, _OTHER_NAME.get(asked)) if name in self.queues), None)


class NodeState(BaseModel):
    hard: str = ""
    soft: str = ""

    @property
    def dead(self) -> bool:
        return self.hard == "dead"

    @property
    def free(self) -> bool:
        """A best-effort job gives way at once, and a node on standby is woken."""
        return self.hard in ("alive", "standby") and (self.soft == "free" or "besteffort" in self.soft)


class Adapter(BaseModel):
    network_address: str | None = None
    ip: IPv4Address | None = None
    ip6: IPv6Address | None = None


class Node(BaseModel):
    uid: str
    arch: str = Field("", validation_alias=AliasPath("architecture", "platform_type"))
    max_walltime: int = Field(0, validation_alias=AliasPath("supported_job_types", "max_walltime"))
    """In seconds, in the production queue; 0 for no limit."""


class Environment(BaseModel):
    name: str
    alias: str | None = None
    arch: str = ""


class _Status(BaseModel):
    nodes: dict[str, NodeState]


class _Node(BaseModel):
    network_adapters: list[Adapter]
    gpu_devices: dict[str, object] | None = None


class Catalog:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._clusters: dict[str, Cluster] = {}
        self._sites_read: set[str] = set()

    def cluster(self, name: str) -> Cluster:
        """Read sites until one has the cluster, so that another's outage rarely matters."""
        if name in self._clusters:
            return self._clusters[name]
        outage = None
        for site in self._api.sites():
            try:
                self._read(site)
            except ProviderError as error:
                # A site that has no cluster answers 404.
                if not (isinstance(error, Refused) and error.status == 404):
                    outage = error
            if name in self._clusters:
                return self._clusters[name]
        if outage:
            raise ProviderError(f"no site that answers has a cluster '{name}'. {outage.message}", outage.hint)
        hint = suggest(name, sorted(self._clusters), "Clusters")
        raise ProviderError(f"Grid'5000 has no cluster named '{name}'", hint)

    def states(self, cluster: Cluster) -> dict[str, NodeState]:
        path = f"/sites/{cluster.site}/clusters/{cluster.uid}/status"
        return self._api.get(path, _Status, disks="no", job_details="no", waiting="no").nodes

    def nodes(self, cluster: Cluster) -> dict[str, Node]:
        """Describe the nodes, by their full names."""
        nodes = self._api.each(f"/sites/{cluster.site}/clusters/{cluster.uid}/nodes", Node)
        return {f"{node.uid}.{cluster.site}.grid5000.fr": node for node in nodes}

    def environments(self, site: str, owner: str) -> list[Environment]:
        """List the systems that `owner` shares, or else the public ones and the user's own."""
        query = {"user": owner} if owner else {}
        return list(self._api.each(f"/sites/{site}/environments", Environment, **query))

    def adapter_and_gpus(self, node: str) -> tuple[Adapter, int]:
        """Return the node's main adapter, and how many GPUs it has."""
        uid, site = node.split(".")[:2]
        described = self._api.get(f"/sites/{site}/clusters/{uid.partition('-')[0]}/nodes/{uid}", _Node)
        for adapter in described.network_adapters:
            if adapter.network_address == node:
                return adapter, len(described.gpu_devices or {})
        raise ProviderError(f"Grid'5000 lists no address for {node}", "choose another node or cluster")

    def _read(self, site: str) -> None:
        if site not in self._sites_read:
            for cluster in self._api.each(f"/sites/{site}/clusters", Cluster):
                self._clusters[cluster.uid] = cluster.model_copy(update={"site": site})
            self._sites_read.add(site)
