"""Scaleway's API on loopback, with its bad habits.

with FakeScaleway() as fake:
    fake.write_config(home)
"""

from typing import NamedTuple

import yaml

from tests.fakes.scaleway.catalogue import Catalogue
from tests.fakes.scaleway.iam import Iam
from tests.fakes.scaleway.jobs import Jobs
from tests.fakes.scaleway.networks import Networks
from tests.fakes.scaleway.store import (
    ACCESS_KEY,
    ORGANIZATION,
    OTHER_PROJECT,
    PROJECT,
    SECRET_KEY,
    TIMER_ACCESS_KEY,
    TIMER_KEY,
)

__all__ = ["OTHER_PROJECT", "PROJECT", "SECRET_KEY", "TIMER_KEY", "FakeScaleway", "Held"]


class Held(NamedTuple):
    kind: str
    id: str
    name: str
    location: str
    state: str
    tags: tuple
    rules: str


class FakeScaleway(Networks, Catalogue, Iam, Jobs):
    """Its knobs are the attributes set in `Store.__init__`."""

    def write_config(self, home, zone="fr-par-1"):
        """The file that `scw init` would write, with a second profile named `timer`. Returns its path."""
        file = home / ".config" / "scw" / "config.yaml"
        file.parent.mkdir(parents=True, exist_ok=True)
        config = {
            "access_key": ACCESS_KEY,
            "secret_key": SECRET_KEY,
            "api_url": self.url,
            "default_organization_id": ORGANIZATION,
            "default_project_id": PROJECT,
            "default_zone": zone,
            "profiles": {"timer": {"access_key": TIMER_ACCESS_KEY, "secret_key": TIMER_KEY}},
        }
        file.write_text(yaml.safe_dump(config))
        return file

    def inventory(self):
        """A set of `Held`, one for each live resource of any project. Looking advances no state."""
        with self.lock:
            return {
                Held(
                    kind,
                    id,
                    item.get("name", ""),
                    item.get("zone") or item["region"],
                    item.get("state") or item.get("status", ""),
                    tuple(item.get("tags", ())),
                    repr(self.rules.get(id, "")),
                )
                for kind, items in self.items.items()
                for id, item in items.items()
            }

    def add_stranger(self, zone="fr-par-1", deployment="0123456789ab"):
        """Resources that look like those of this e2cfl deployment, and are not. Returns them as `Held`."""
        before = self.inventory()
        expired = [f"e2cfl-deployment={deployment}", "e2cfl-owner=a@b", "e2cfl-expires=2020-01-01T00:00:00Z"]
        name = f"edge.client.1.1-{deployment}"
        with self.lock:
            for project, tags in [
                (PROJECT, ["e2cfl", "e2cfl-demo"]),
                (PROJECT, ["not-e2cfl", *expired, f"e2cfl-name={name}"]),
                (OTHER_PROJECT, ["e2cfl", *expired, f"e2cfl-name={name}"]),
            ]:
                self._furnish(zone, {"name": name, "project": project, "project_id": project, "tags": tags})
        return self.inventory() - before

    def _furnish(self, zone, order):
        """One of each kind. The server is stopped, so that it needs no machine."""
        group = self.new_group(zone, order | {"stateful": True})
        self.new_ip(zone, order | {"type": "routed_ipv4"}, address="203.0.113.9")
        image = self.image_id(zone, "ubuntu_noble", "x86_64")
        self.new_server(
            zone, order | {"commercial_type": "DEV1-M", "image": image, "security_group": group["id"]}
        )
        self.new_volume(zone, order["project"], 10**10)["tags"] = list(order["tags"])
        self.new_volume(zone, order["project"], 10**10)
        self.new_network(zone[:-2], order)
        self.new_gateway(zone, order | {"type": "VPC-GW-S"}, "203.0.113.10")["status"] = "running"
