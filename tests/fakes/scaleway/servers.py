"""Servers and their states."""

from tests.fakes.api import Reply, route
from tests.fakes.scaleway.addresses import Addresses
from tests.fakes.scaleway.catalogue import Catalogue, quota_name
from tests.fakes.scaleway.store import ID, INSTANCE, ORGANIZATION, in_use, invalid, new_id, now, refusal
from tests.fakes.scaleway.volumes import Volumes

ACTIONS = {
    "stopped": ["poweron", "backup"],
    "starting": ["stop_in_place", "backup"],
    "running": ["poweroff", "terminate", "reboot", "stop_in_place", "backup"],
    "stopping": ["stop_in_place", "backup"],
    "stopped in place": ["poweron", "poweroff", "backup"],
    "locked": [],
}


class Servers(Addresses, Volumes, Catalogue):
    def set_state(self, server, state):
        server.update(state=state, allowed_actions=ACTIONS[state], modification_date=now())

    def new_server(self, zone, order):
        group = self.find("security_group", zone, order["security_group"])
        ips = [self.find("ip", zone, id) for id in order.get("public_ips", ())]
        if any(ip["server"] for ip in ips):
            raise invalid("public_ips", "the IP is already attached")
        volume = self.new_volume(
            zone, order["project"], order.get("volumes", {}).get("0", {}).get("size", 10**10)
        )
        server = self.add(
            "server",
            name=order["name"],
            hostname=order["name"],
            commercial_type=order["commercial_type"],
            organization=ORGANIZATION,
            project=order["project"],
            image=self.image(zone, order["image"]),
            volumes={"0": {"boot": False, "volume_type": "sbs_volume", "id": volume["id"], "zone": zone}},
            tags=list(order.get("tags", ())),
            protected=False,
            dynamic_ip_required=order.get("dynamic_ip_required", True),
            creation_date=now(),
            security_group={"id": group["id"], "name": group["name"]},
            private_nics=[],
            zone=zone,
        )
        summary = {"id": server["id"], "name": server["name"]}
        for ip in ips:
            ip.update(server=summary, state="attached")
            self.machine_of[server["id"]] = self.machine_of[ip["id"]]
        server["public_ips"] = [_public_ip(ip["id"], self.addresses(ip["id"])[1]) for ip in ips]
        server["public_ip"] = next(iter(server["public_ips"]), None)
        group["servers"].append(summary)
        self.attach(volume, server["id"])
        self.set_state(server, "stopped")
        return server

    @route("POST", f"{INSTANCE}/servers")
    def create_server(self, call, zone):
        self.authorize(call, "block")
        order = call.json()
        kind = order["commercial_type"]
        if kind not in self.types(zone):
            raise invalid("commercial_type", "not a valid value")
        if kind not in self.local_image(zone, order["image"])["compatible_commercial_types"]:
            raise invalid("image", "not compatible with this type")
        quota = self.quota.get(kind, 100)
        current = sum(
            (each["zone"], each["commercial_type"]) == (zone, kind) for each in self.items["server"].values()
        )
        if current >= quota:
            details = [{"resource": quota_name(kind), "quota": quota, "current": current}]
            raise refusal(403, "quotas_exceeded", "quota(s) exceeded for this resource", details=details)
        return Reply({"server": self.new_server(zone, order)}, 201)

    @route("GET", f"{INSTANCE}/servers")
    def list_servers(self, call, zone):
        return self.page(call, "servers", self.matching("server", zone, call))

    @route("GET", f"{INSTANCE}/servers/{ID}")
    def get_server(self, call, zone, id):
        return {"server": self.read("server", zone, id)}

    @route("PATCH", f"{INSTANCE}/servers/{ID}")
    def update_server(self, call, zone, id):
        return {"server": self.retag("server", zone, id, call)}

    @route("PATCH", f"{INSTANCE}/servers/{ID}/user_data/([\\w-]+)")
    def set_user_data(self, call, zone, id, key):
        self.find("server", zone, id)
        self.user_data[id, key] = call.body.decode()
        return Reply(status=204)

    @route("DELETE", f"{INSTANCE}/servers/{ID}")
    def delete_server(self, call, zone, id):
        server = self.find("server", zone, id)
        if server["state"] != "stopped":
            raise in_use("instance should be powered off")
        self._vanish(server)
        return Reply(status=204)

    @route("POST", f"{INSTANCE}/servers/{ID}/action")
    def act(self, call, zone, id):
        server, action = self.find("server", zone, id), call.json()["action"]
        offer = (zone, server["commercial_type"])
        if action not in server["allowed_actions"]:
            raise refusal(400, "invalid_request_error", f"cannot {action} a server that is {server['state']}")
        if action == "terminate" and server["protected"]:
            raise in_use("the server is protected")
        if action == "poweron" and (offer in self.sold_out or self.stock.get(offer) == "shortage"):
            raise refusal(412, "out_of_stock", "resource is out of stock", resource=offer[1])
        finish = {"poweron": self._boot, "poweroff": self._halt, "terminate": self._vanish}[action]
        if action == "poweron" and offer in self.falls_back:
            finish = self._halt
        self.set_state(server, "starting" if action == "poweron" else "stopping")
        self.later(server, lambda: finish(server))
        task = {"id": new_id(), "description": f"server_{action}", "status": "pending", "progress": 0}
        return Reply({"task": task | {"started_at": now(), "terminated_at": None, "zone": zone}}, 202)

    def _boot(self, server):
        ipv4, _ = self.addresses(server["id"])
        ipv6 = "up" if any(ip["family"] == "inet6" for ip in server["public_ips"]) else "absent"
        if server["dynamic_ip_required"] and not any(ip["dynamic"] for ip in server["public_ips"]):
            server["public_ips"].insert(0, _public_ip(new_id(), ipv4))
        server["public_ip"] = server["public_ip"] or next(iter(server["public_ips"]), None)
        keys = [
            tag.removeprefix("AUTHORIZED_KEY=").replace("_", " ")
            for tag in server["tags"]
            if tag.startswith("AUTHORIZED_KEY=")
        ]
        self.machines.start(self.machine_of[server["id"]], [*keys, *self.project_keys], ipv6=ipv6)
        self.enforce(server)
        self.booted.add(server["id"])
        self.set_state(server, "running")

    def _halt(self, server):
        if server["id"] in self.booted:
            self.booted.remove(server["id"])
            self.machines.stop(self.machine_of[server["id"]])
        server["public_ips"] = [ip for ip in server["public_ips"] if not ip["dynamic"]]
        server["public_ip"] = next(iter(server["public_ips"]), None)
        self.set_state(server, "stopped")

    def _vanish(self, server):
        """Its volume and its flexible IPs stay."""
        self._halt(server)
        for ip in server["public_ips"]:
            self.items["ip"][ip["id"]].update(server=None, state="detached")
        group = self.items["security_group"][server["security_group"]["id"]]
        group["servers"] = [member for member in group["servers"] if member["id"] != server["id"]]
        self.detach(self.items["volume"][server["volumes"]["0"]["id"]])
        del self.items["server"][server["id"]]


def _public_ip(id, address):
    six = ":" in address
    return {
        "id": id,
        "address": address,
        "dynamic": not six,
        "netmask": "64" if six else "32",
        "family": "inet6" if six else "inet",
        "provisioning_mode": "slaac" if six else "dhcp",
        "tags": [],
        "state": "attached",
    }
