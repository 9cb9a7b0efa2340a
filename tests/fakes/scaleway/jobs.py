"""Serverless Jobs, with the secrets, applications, policies and keys that they use."""

import base64
import re
import secrets
import subprocess
import sys
import threading
from datetime import datetime

from tests.fakes.api import Reply, route
from tests.fakes.scaleway.store import ID, ORGANIZATION, PROJECT, Store, invalid, new_id, not_found, now

IAM = "/iam/v1alpha1"
JOBS = "/serverless-jobs/v1alpha2/regions/fr-par"
SECRETS = "/secret-manager/v1beta1/regions/fr-par"
COLLECTIONS = {
    f"{IAM}/applications": "application",
    f"{IAM}/policies": "policy",
    f"{JOBS}/job-definitions": "job",
    f"{SECRETS}/secrets": "secret",
}
ANY = f"({'|'.join(COLLECTIONS)})"


class Jobs(Store):
    def __init__(self, machines=None):
        super().__init__(machines)
        self.job_runs, self.secret_values, self.deleted_secrets = {}, {}, {}

    @route("POST", ANY)
    def create_described(self, call, collection):
        kind, order = COLLECTIONS[collection], call.json()
        if len(order["name"]) > 64 or len(order["description"]) > 200:
            raise invalid("name", "too long")
        if collection.startswith(IAM) and order.get("organization_id") != ORGANIZATION:
            raise invalid("organization_id", "is required")
        if any(each["name"] == order["name"] for each in self.items[kind].values()):
            raise invalid("name", "is taken")
        return self.add(kind, **order, region="fr-par", created_at=now(), secret_references=[])

    @route("GET", f"({IAM}/applications|{JOBS}/job-definitions|{SECRETS}/secrets)")
    def list_described(self, call, collection):
        field = collection.rpartition("/")[2].replace("-", "_")
        return self.page(call, field, list(self.items[COLLECTIONS[collection]].values()))

    @route("GET", f"{ANY}/{ID}")
    def get_described(self, call, collection, id):
        return self.deleted_secrets.get(id) or self.find(COLLECTIONS[collection], "fr-par", id)

    @route("PATCH", f"{ANY}/{ID}")
    def update_described(self, call, collection, id):
        item = self.find(COLLECTIONS[collection], "fr-par", id)
        item.update(call.json())
        return item

    @route("DELETE", f"{ANY}/{ID}")
    def delete_described(self, call, collection, id):
        item = self.find(kind := COLLECTIONS[collection], "fr-par", id)
        del self.items[kind][id]
        if kind == "secret":
            self.deleted_secrets[id] = item | {"deletion_requested_at": now()}
        for key in [each for each in self.items["api_key"].values() if each["application_id"] == id]:
            self._revoke(key)
        return Reply(status=204)

    @route("POST", f"{IAM}/api-keys")
    def create_api_key(self, call):
        order, secret = call.json(), new_id()
        self.find("application", "fr-par", order["application_id"])
        self.permission_sets[secret] = [
            name
            for policy in self.items["policy"].values()
            for rule in policy["rules"]
            if policy["application_id"] == order["application_id"] and rule["project_ids"] == [PROJECT]
            for name in rule["permission_set_names"]
        ]
        self.key_expiries[secret] = datetime.fromisoformat(order["expires_at"])
        access_key = f"SCW{secrets.token_hex(9)[:17].upper()}"
        key = self.add("api_key", **order, region="", zone="global", access_key=access_key, secret=secret)
        return _public(key) | {"secret_key": secret}

    @route("GET", f"{IAM}/api-keys")
    def list_api_keys(self, call):
        """It ignores the filters, so that a caller which trusts them deletes others' keys."""
        return self.page(call, "api_keys", [_public(each) for each in self.items["api_key"].values()])

    @route("DELETE", rf"{IAM}/api-keys/(\w+)")
    def delete_api_key(self, call, access_key):
        for key in self.items["api_key"].values():
            if key["access_key"] == access_key:
                self._revoke(key)
                return Reply(status=204)
        raise not_found("api_key", access_key)

    @route("POST", f"{SECRETS}/secrets/{ID}/versions")
    def create_secret_version(self, call, id):
        self.find("secret", "fr-par", id)
        self.secret_values[id] = base64.b64decode(call.json()["data"]).decode()
        return {"secret_id": id, "revision": 1, "latest": True}

    @route("GET", f"{JOBS}/secrets")
    def list_secret_references(self, call):
        references = self.find("job", "fr-par", call.query["job_definition_id"][0])["secret_references"]
        return {"secrets": references, "total_count": len(references)}

    @route("POST", f"{JOBS}/secrets")
    def create_secret_references(self, call):
        job = self.find("job", "fr-par", call.json()["job_definition_id"])
        job["secret_references"] += call.json()["secrets"]
        return {"secrets": job["secret_references"]}

    @route("POST", f"{JOBS}/job-definitions/{ID}/start")
    def start_job(self, call, id):
        job, run = self.find("job", "fr-par", id), {"id": new_id(), "state": "queued"}
        self.job_runs[run["id"]] = run
        if self.runs_jobs:
            threading.Thread(target=lambda: run.update(self.run_job(job)), daemon=True).start()
        else:
            has_key = self._variables(job).get("E2CFL_KEY") in self.permission_sets
            self.later(run, lambda: run.update(state="succeeded" if has_key else "failed"))
        return {"job_runs": [run]}

    @route("GET", f"{JOBS}/job-runs/{ID}")
    def get_job_run(self, call, id):
        self.advance(id)
        return self.job_runs[id]

    def run_job(self, job):
        """Run its command with nothing but the standard library, as its image would."""
        assert job["startup_command"] == ["python3"]
        command = [sys.executable, "-IS", *job["args"]]
        done = subprocess.run(command, env=self._variables(job), capture_output=True, text=True, timeout=60)
        return {"state": "failed" if done.returncode else "succeeded", "error_message": done.stderr.strip()}

    def run_jobs_due_at(self, moment):
        """Run the jobs whose schedule names that minute, and return how they ended."""
        self.clock, endings = moment, []
        for job in list(self.items["job"].values()):
            assert job["cron_schedule"]["timezone"] == "UTC"
            schedule = job["cron_schedule"]["schedule"]
            assert re.fullmatch(r"([\d,]+ ){4}\*", schedule)
            parts = zip(
                schedule.split(), (moment.minute, moment.hour, moment.day, moment.month), strict=False
            )
            if all(str(value) in field.split(",") for field, value in parts):
                endings.append(self.run_job(job)["state"])
        self.clock = None
        return endings

    def _variables(self, job):
        references = job["secret_references"]
        values = {each["env_var_name"]: self.secret_values[each["secret_manager_id"]] for each in references}
        return job["environment_variables"] | values

    def _revoke(self, key):
        del self.items["api_key"][key["id"]], self.permission_sets[key["secret"]]


def _public(key):
    return {name: value for name, value in key.items() if name != "secret"}
