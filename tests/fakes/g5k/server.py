"""A stateful stand-in for Grid'5000's REST API, with the habits of grid5000/g5k-api."""

import base64
import time
import uuid
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import yaml

from tests.fakes.api import FakeApi, Refusal, Reply, route
from tests.fakes.g5k import oar
from tests.fakes.g5k.reference import BARE_SITES, CLUSTERS, SITES, adapters, environments, ipv6_name
from tests.fakes.g5k.testbed import Testbed
from tests.fakes.machines import ImaginaryMachines

SITE = rf"/stable/sites/({'|'.join(SITES)})"
USER = "ada"
PASSWORD = "correct-horse-battery"
PARIS = ZoneInfo("Europe/Paris")
METRICS = {"wattmetre_power_watt": 120.5, "bmc_ambient_temp_celsius": 21}


class FakeG5k(FakeApi, Testbed):
    """Every user name is an account, and all have the same password. `Testbed` has the knobs."""

    user = USER
    password = PASSWORD

    def __init__(self, machines=None):
        FakeApi.__init__(self)
        Testbed.__init__(self, ImaginaryMachines() if machines is None else machines)
        self.sites_down = set()
        self.page_limit = 500

    def write_config(self, home, **keys):
        """`keys` add to the credentials file or override it: `username`, `ssh_gateway`, `ssh_key`..."""
        file = Path(home, ".python-grid5000.yaml")
        file.parent.mkdir(parents=True, exist_ok=True)
        written = {"username": USER, "password": PASSWORD, "uri": f"{self.url}/stable"} | keys
        file.write_text(yaml.safe_dump({k: str(v) if isinstance(v, Path) else v for k, v in written.items()}))
        return file

    def inventory(self):
        """A set with a tuple for each live job. Polling a running job does not change it."""
        with self.lock:
            return {
                (job.site, job.uid, job.user, job.name, job.state, job.deleted, job.walltime, *job.nodes)
                for job in self.live_jobs()
            }

    def add_stranger(self):
        """Another user's e2cfl job, and two of our user's own that e2cfl did not submit."""
        with self.lock:
            self.add_job("mallory", "flower.e2cfl.0123456789ab.mallory_at_laptop")
            self.add_job(USER, "flower.e2cfl.by-hand")
            self.add_job(USER, "", site="nancy", state="Waiting")

    def authenticate(self, call):
        token = call.headers.get("Authorization", "").removeprefix("Basic ")
        call.user, _, password = base64.b64decode(token).decode().partition(":")
        if password != PASSWORD:
            raise Refusal(401, "<html><body><h1>Unauthorized</h1></body></html>")
        if any(call.path.startswith(f"/stable/sites/{site}/") for site in self.sites_down):
            raise Refusal(503, "<html><body><h1>Service Unavailable</h1></body></html>")

    @route("GET", "/stable/sites")
    def _sites(self, call):
        schedulers = BARE_SITES | dict.fromkeys(SITES, "oar")
        return _whole([{"uid": site, "type": "site", "scheduler": schedulers[site]} for site in schedulers])

    @route("GET", f"/stable/sites/(?:{'|'.join(BARE_SITES)})/.*")
    def _bare_site(self, call):
        raise Refusal(404, f"Cannot find resource {call.path}")

    @route("GET", f"{SITE}/environments")
    def _environments(self, call, site):
        return _whole(environments(call.query.get("user", [""])[0]))

    @route("GET", rf"{SITE}/clusters/(\w+)/nodes")
    def _nodes(self, call, site, name):
        cluster = CLUSTERS[name]
        return _whole(
            [
                {
                    "uid": node.partition(".")[0],
                    "architecture": {"platform_type": cluster.arch},
                    "supported_job_types": {"max_walltime": cluster.max_walltime(node)},
                }
                for node in cluster.nodes
            ]
        )

    @route("GET", f"{SITE}/clusters")
    def _clusters(self, call, site):
        return _whole([cluster.described() for cluster in CLUSTERS.values() if cluster.site == site])

    @route("GET", rf"{SITE}/clusters/(\w+)/status")
    def _status(self, call, site, cluster):
        busy = self.busy_nodes()
        states = {
            node: {"hard": "alive", "soft": "busy" if node in busy else "free"}
            for node in CLUSTERS[cluster].nodes
        }
        dead = {node: {"hard": "dead", "soft": "unknown"} for node in self.dead_nodes & states.keys()}
        return {"uid": int(time.time()), "nodes": states | dead}

    @route("GET", rf"{SITE}/clusters/(\w+)/nodes/([\w-]+)")
    def _node(self, call, site, cluster, uid):
        node = f"{uid}.{site}.grid5000.fr"
        if cluster not in CLUSTERS or node not in CLUSTERS[cluster].nodes:
            raise Refusal(404, f"Cannot find resource {call.path}")
        gpus = {"gpu_devices": {"nvidia0": {"vendor": "Nvidia"}}} if CLUSTERS[cluster].has_gpu else {}
        return {"uid": uid, "network_adapters": adapters(node, *self.machines.allocate(node))} | gpus

    @route("GET", f"{SITE}/metrics")
    def _metrics(self, call, site):
        """A bare list, with a reading each second from both ends of the period."""
        query = {key: value for key, (value,) in call.query.items()}
        return [
            {
                "timestamp": datetime.fromtimestamp(second, PARIS).isoformat(),
                "device_id": node,
                "metric_id": metric,
                "value": value,
                "labels": {},
            }
            for second in range(int(query["start_time"]), int(query["end_time"]) + 1)
            for node in query["nodes"].split(",")
            for metric, value in METRICS.items()
            if metric in query.get("metrics", metric).split(",")
        ]

    @route("GET", f"{SITE}/jobs")
    def _list_jobs(self, call, site):
        jobs = [job for job in reversed(self.jobs.values()) if job.site == site]
        for job in jobs:
            if job.deleted:
                self.advance_job(job)
        for key in {"user", "name"} & call.query.keys():
            jobs = [job for job in jobs if getattr(job, key) == call.query[key][0]]
        if "state" in call.query:
            # Which is why no filter matches toLaunch.
            states = [state.capitalize() for state in call.query["state"][0].split(",")]
            jobs = [job for job in jobs if job.state in states]
        return self._page(call, [job.shown() for job in jobs])

    @route("POST", f"{SITE}/jobs")
    def _submit(self, call, site):
        job = oar.admit(next(self.uids), site, call.user, call.json())
        self.jobs[job.uid] = job
        return Reply(job.shown(with_nodes=True), 201)

    @route("GET", rf"{SITE}/jobs/(\d+)")
    def _show_job(self, call, site, uid):
        job = self._job(site, uid)
        self.advance_job(job)
        return job.shown(with_nodes=True)

    @route("DELETE", rf"{SITE}/jobs/(\d+)")
    def _delete_job(self, call, site, uid):
        job = self._job(site, uid, owner=call.user)
        if job.deleted or not job.live:
            raise Refusal(500, f"Deleting the job = {uid} ...ERROR. This job was already killed")
        job.deleted = True
        return Reply(None, 202)

    @route("POST", rf"{SITE}/jobs/(\d+)/walltime")
    def _change_walltime(self, call, site, uid):
        job = self._job(site, uid, owner=call.user)
        if job.state != "Running" or self.extension_limit is None:
            raise Refusal(403, f"walltime change is not allowed for job {uid}")
        asked = call.json()["walltime"]
        job.pending_walltime = oar.seconds(asked.lstrip("+")) - (0 if asked[0] == "+" else job.walltime)
        # The real one is no JSON either.
        return Reply(b"request accepted", 202, {"Content-Type": "application/json"})

    @route("GET", f"{SITE}/deployments")
    def _list_deployments(self, call, site):
        users = call.query.get("user")
        listed = [each for each in self.deployments if each["site_uid"] == site]
        return self._page(call, [_shown(d) for d in reversed(listed) if not users or d["user_uid"] in users])

    @route("POST", f"{SITE}/deployments")
    def _deploy(self, call, site):
        body = call.json()
        nodes = set(body["nodes"])
        ours = [
            job for job in self.live_jobs() if (job.site, job.user, job.state) == (site, call.user, "Running")
        ]
        job = next((job for job in ours if "deploy" in job.types and nodes <= set(job.nodes)), None)
        if not nodes or job is None:
            raise Refusal(400, "Cannot launch deployment: no right to deploy on these nodes")
        name, _, owner = body["environment"].partition("@")
        known = {each.get(key) for each in environments(owner) for key in ("name", "alias")}
        if name not in known and not name.startswith("http"):
            raise Refusal(500, "Cannot launch deployment: the environment does not exist")
        if any(each["status"] == "processing" and nodes & set(each["nodes"]) for each in self.deployments):
            raise Refusal(500, "Cannot launch deployment: the nodes are already being deployed")
        deployment = {
            "uid": f"D-{uuid.uuid4()}",
            "site_uid": site,
            "user_uid": call.user,
            "environment": body["environment"],
            "nodes": body["nodes"],
            "status": "processing",
            "created_at": max(int(time.time()), job.started_at),
            "keys": body.get("key", "").splitlines(),
            "polls": 0,
        }
        self.deployments.append(deployment)
        return Reply(_shown(deployment), 201)

    @route("GET", rf"{SITE}/deployments/([\w-]+)")
    def _show_deployment(self, call, site, uid):
        for deployment in self.deployments:
            if (deployment["site_uid"], deployment["uid"]) == (site, uid):
                self.advance_deployment(deployment)
                return _shown(deployment)
        raise Refusal(404, f"Couldn't find the deployment {uid}")

    @route("POST", rf"{SITE}/firewall/(\d+)")
    def _open_firewall(self, call, site, uid):
        job, openings = self._job(site, uid, owner=call.user), call.json()
        for opening in openings:
            if job.state != "Running" or not set(opening["addr"]) <= set(map(ipv6_name, job.nodes)):
                raise Refusal(403, "the addresses are not those of a running job")
            if not opening["addr"] or (opening.setdefault("proto", "tcp+udp") == "all") == (
                "port" in opening
            ):
                raise Refusal(400, "an opening needs an address, and a port unless proto is all")
        job.openings += openings
        self.apply_firewall()
        return job.openings

    @route("DELETE", rf"{SITE}/firewall/(\d+)")
    def _close_firewall(self, call, site, uid):
        self._job(site, uid, owner=call.user).openings = []
        self.apply_firewall()
        return []

    def _job(self, site, uid, owner=None):
        job = self.jobs.get(int(uid))
        if job is None or job.site != site:
            raise Refusal(404, f"Couldn't find the job {uid}")
        if owner not in (None, job.user):
            raise Refusal(403, "You are not authorized to access this resource")
        return job

    def _page(self, call, items):
        offset = int(call.query.get("offset", [0])[0])
        limit = min(int(call.query.get("limit", [50])[0]), self.page_limit)
        return {"total": len(items), "offset": offset, "items": items[offset : offset + limit]}


def _whole(items):
    """The reference API does not page."""
    return {"total": len(items), "offset": 0, "items": items}


def _shown(deployment):
    return {key: value for key, value in deployment.items() if key not in ("keys", "polls")}
