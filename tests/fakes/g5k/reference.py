"""The fake's sites and clusters."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Cluster:
    name: str
    site: str
    size: int
    queue: str = "default"
    exotic: bool = False
    arch: str = "x86_64"
    has_gpu: bool = False

    @property
    def nodes(self):
        return [f"{self.name}-{number}.{self.site}.grid5000.fr" for number in range(1, self.size + 1)]

    def max_walltime(self, node):
        """In the production queue, the first half of the nodes take a day's job, and the others two days'."""
        if self.queue == "default":
            return 0
        return 86400 * (1 if self.nodes.index(node) < self.size // 2 else 2)

    def described(self):
        return {"uid": self.name, "type": "cluster", "exotic": self.exotic, "queues": ["admin", self.queue]}


SITES = ("nancy", "rennes")
# They are listed, and answer 404 for clusters and jobs. The first says that it has another scheduler.
BARE_SITES = {"bordeaux": "slurm", "louvain": "oar"}
CLUSTERS = {
    cluster.name: cluster
    for cluster in (
        Cluster("gros", "nancy", 12),
        Cluster("grele", "nancy", 4, queue="abaca"),
        Cluster("graffiti", "nancy", 4, queue="production"),
        Cluster("grouille", "nancy", 2, exotic=True, has_gpu=True),
        Cluster("parasilo", "rennes", 27),
        Cluster("paradoxe", "rennes", 8),
        Cluster("pyxis", "rennes", 4, exotic=True, arch="aarch64"),
    )
}
ENVIRONMENTS = [
    *(
        {"name": name, "alias": name.replace("-", f"-{short}-"), "arch": arch, "user": "deploy"}
        for name in ("debian11-min", "debian12-min", "debian12-nfs", "debian12-big")
        for arch, short in (("x86_64", "x64"), ("aarch64", "arm64"))
    ),
    {"name": "lab-image", "arch": "x86_64", "user": "grace"},
]


def environments(owner):
    return [each for each in ENVIRONMENTS if each["user"] == (owner or "deploy")]


def ipv6_name(node):
    short, _, domain = node.partition(".")
    return f"{short}-ipv6.{domain}"


def adapters(node, ipv4, ipv6):
    wired = {"interface": "Ethernet", "management": False, "mountable": True}
    controller = {"device": "bmc", "management": True, "mountable": False, "mounted": False}
    return [
        {**wired, **controller, "network_address": node.replace(".", "-bmc.", 1), "ip": "192.0.2.1"},
        {**wired, "device": "eth0", "name": "eno1", "mounted": False},
        {**wired, "device": "eth1", "name": "eno2", "mounted": True}
        | {"network_address": node, "ip": ipv4, "ip6": ipv6},
    ]
