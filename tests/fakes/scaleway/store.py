"""What all the fake's products share: state, knobs, paging, errors."""

from datetime import UTC, datetime
from uuid import uuid4

from tests.fakes.api import FakeApi, Refusal, Reply
from tests.fakes.machines import ImaginaryMachines

ACCESS_KEY = "SCWFAKE0000000000001"
SECRET_KEY = "5ec2e700-0000-4000-8000-000000000001"
TIMER_KEY = "5ec2e700-0000-4000-8000-000000000002"
TIMER_ACCESS_KEY = "SCWFAKE0000000000002"
ORGANIZATION = "11111111-0000-4000-8000-000000000000"
PROJECT = "22222222-0000-4000-8000-000000000000"
OTHER_PROJECT = "33333333-0000-4000-8000-000000000000"

INSTANCE = r"/instance/v1/zones/([\w-]+)"
ID = r"([0-9a-f-]{36})"
# By a path's product, the start of its permission sets' names, and the resource that a refusal names.
PERMISSIONS = {
    "instance": ("Instances", "compute_servers"),
    "block": ("BlockStorage", "volume"),
    "vpc": ("PrivateNetworks", "private_networks"),
    "vpc-gw": ("VPCGateway", "gateways"),
    "ipam": ("IPAM", "ip"),
    "quota": ("Organization", "quota"),
    "serverless-jobs": ("ServerlessJobs", "job_definition"),
    "secret-manager": ("SecretManager", "secret"),
    "ssh-keys": ("SSHKeys", "ssh_key"),
}
KINDS = (
    "server",
    "volume",
    "ip",
    "security_group",
    "gateway",
    "gateway_ip",
    "gateway_network",
    "private_network",
    "application",
    "policy",
    "api_key",
    "secret",
    "job",
)


def new_id():
    return str(uuid4())


def now():
    return datetime.now(UTC).isoformat()


def refusal(status, reason, message, **more):
    return Refusal(status, {"type": reason, "message": message, **more})


def not_found(resource, id):
    return refusal(404, "not_found", "resource is not found", resource=resource, resource_id=id)


def invalid(argument, help_message):
    details = [{"argument_name": argument, "reason": "constraint", "help_message": help_message}]
    return refusal(400, "invalid_arguments", "invalid argument(s)", details=details)


def in_use(help_message):
    return refusal(412, "precondition_failed", "precondition is not respected", help_message=help_message)


def busy():
    return refusal(409, "transient_state", "resource is in a transient state")


class Store(FakeApi):
    def __init__(self, machines=None):
        super().__init__()
        self.machines = ImaginaryMachines() if machines is None else machines
        # Servers of a type that each zone allows, in any state; 100 for a type that is not here.
        self.quota = {"L4-1-24G": 1}
        # (zone, type) to the availability that is reported. A "shortage" also refuses to power on.
        self.stock = {}
        # (zone, type) that are reported available and refuse to power on, or accept and stop again.
        self.sold_out = set()
        self.falls_back = set()
        # (zone, type) to euros an hour in place of the usual price; None for no published price.
        self.prices = {}
        # How many reads a transient state lasts.
        self.lag = 1
        self.largest_page = 100
        self.ignores_filters = False
        # Prefixes of the paths that the key has no permission for.
        self.forbidden = ()
        # By secret key, its permission sets on the project. None is for the organization's owner.
        self.permission_sets = {SECRET_KEY: None, TIMER_KEY: ["InstancesFullAccess"]}
        self.key_expiries = {}
        # The time by which keys expire; None for the real one.
        self.clock = None
        # Whether a job that is started by hand runs its program, and does not only have its key checked.
        self.runs_jobs = False
        self.project_keys = ["ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI" + "A" * 43]
        # Reported in place of the port that was asked for, for a machine whose sshd is on 22.
        self.bastion_port = None

        self.items = {kind: {} for kind in KINDS}
        self.rules = {}
        self.user_data = {}
        self.machine_of = {}
        self.booted = set()
        self._pending = {}

    def authenticate(self, call):
        if call.headers.get("X-Auth-Token") not in self.permission_sets:
            raise refusal(401, "denied_authentication", "authentication is denied", method="api_key")
        expiry = self.key_expiries.get(call.headers["X-Auth-Token"])
        if expiry and expiry <= (self.clock or datetime.now(UTC)):
            raise refusal(401, "denied_authentication", "authentication is denied")
        if call.path.startswith(tuple(self.forbidden)):
            raise refusal(403, "permissions_denied", "insufficient permissions")
        # `scw` offers this zone for volumes and gateways, and not for servers.
        if call.path.startswith("/instance/v1/zones/it-mil-1/"):
            raise Refusal(404, {"message": "Not Found"})
        self.authorize(call, call.path.split("/")[3 if call.path.startswith("/iam/") else 1])

    def authorize(self, call, subject):
        granted = self.permission_sets[call.headers["X-Auth-Token"]]
        if granted is None or subject in ("marketplace", "product-catalog"):
            return
        family, resource = PERMISSIONS.get(subject, ("IAM", subject))
        families = [family, *["AllProducts"] * (family not in ("IAM", "Organization"))]
        levels = ["FullAccess", "Manager", *["ReadOnly"] * (call.method == "GET")]
        if subject == "instance" and call.path.endswith("/servers") and call.method == "GET":
            levels.append("ServerList")
        if subject == "instance" and call.path.endswith("/action") and call.json()["action"] == "poweroff":
            levels.append("ServerStop")
        if not any(each + level in granted for each in families for level in levels):
            details = [{"resource": resource, "action": "read" if call.method == "GET" else "write"}]
            raise refusal(403, "permissions_denied", "insufficient permissions", details=details)

    def add(self, kind, **fields):
        item = {"id": new_id(), **fields}
        self.items[kind][item["id"]] = item
        return item

    def addresses(self, id):
        """Of the machine behind this resource, which is allocated at the first need."""
        return self.machines.allocate(self.machine_of.setdefault(id, f"scw-{id[:8]}"))

    def later(self, item, finish):
        self._pending[item["id"]] = [self.lag, finish]

    def advance(self, id):
        if pending := self._pending.get(id):
            pending[0] -= 1
            if pending[0] < 0:
                del self._pending[id]
                pending[1]()

    def find(self, kind, location, id):
        item = self.items[kind].get(id)
        if item is None or location != (item.get("zone") or item["region"]):
            raise not_found(f"instance_{kind}" if kind in ("server", "ip", "security_group") else kind, id)
        return item

    def read(self, kind, location, id):
        self.advance(id)
        return self.find(kind, location, id)

    def retag(self, kind, location, id, call):
        item, changes = self.find(kind, location, id), call.json()
        if set(changes) != {"tags"}:
            raise invalid("body", f"the fake updates tags only, not {sorted(changes)}")
        item.update(changes)
        return item

    def matching(self, kind, location, call, tags_match=all):
        for id in list(self.items[kind]):
            self.advance(id)
        query = {} if self.ignores_filters else call.query
        tags = [tag for value in query.get("tags", ()) for tag in value.split(",")]
        projects = query.get("project") or query.get("project_id")
        return [
            item
            for item in self.items[kind].values()
            if location == (item.get("zone") or item["region"])
            and (not projects or (item.get("project") or item["project_id"]) in projects)
            and query.get("name", [""])[0] in item.get("name", "")
            and (not tags or tags_match(tag in item["tags"] for tag in tags))
        ]

    def page(self, call, field, items):
        """The Instance API counts in a header, the others in the body."""
        instance = call.path.startswith("/instance/")
        size = min(int(call.query.get("per_page" if instance else "page_size", [50])[0]), self.largest_page)
        start = (int(call.query.get("page", [1])[0]) - 1) * size
        shown = dict(list(items.items())[start:][:size]) if isinstance(items, dict) else items[start:][:size]
        if instance:
            return Reply({field: shown}, headers={"X-Total-Count": len(items)})
        return {field: shown, "total_count": len(items)}
