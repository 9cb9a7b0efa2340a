"""API keys and their policies. A key that is not the owner's belongs to an application in a group."""

from tests.fakes.api import route
from tests.fakes.scaleway.store import (
    ACCESS_KEY,
    ID,
    ORGANIZATION,
    OTHER_PROJECT,
    PROJECT,
    SECRET_KEY,
    TIMER_ACCESS_KEY,
    TIMER_KEY,
    Store,
    not_found,
)

IAM = "/iam/v1alpha1"
_SECRETS = {ACCESS_KEY: SECRET_KEY, TIMER_ACCESS_KEY: TIMER_KEY}


def _id(kind, secret):
    """The id of the key's user, application, group or policy: each has a first digit of its own."""
    return f"{'uagp'.index(kind[0]) + 6}0000000{secret[8:]}"


class Iam(Store):
    @route("GET", rf"{IAM}/api-keys/(\w+)")
    def get_api_key(self, call, access_key):
        if (secret := _SECRETS.get(access_key)) not in self.permission_sets:
            raise not_found("api_key", access_key)
        bearer = "user" if self.permission_sets[secret] is None else "application"
        expiry = self.key_expiries.get(secret)
        return {
            "access_key": access_key,
            "secret_key": None,
            "expires_at": expiry and expiry.isoformat(),
            f"{bearer}_id": _id(bearer, secret),
        }

    @route("GET", f"{IAM}/users/{ID}")
    def get_user(self, call, id):
        return {"id": id, "type": "owner", "organization_id": ORGANIZATION}

    @route("GET", f"{IAM}/groups")
    def list_iam_groups(self, call):
        secrets = self._secrets("application", call.query.get("application_ids", ()))
        return self.page(call, "groups", [{"id": _id("group", secret)} for secret in secrets])

    @route("GET", f"{IAM}/policies")
    def list_policies(self, call):
        if not {"group_ids", "application_ids", "user_ids"} & {*call.query}:
            return self.page(call, "policies", list(self.items["policy"].values()))
        secrets = self._secrets("group", call.query.get("group_ids", ()))
        return self.page(call, "policies", [{"id": _id("policy", secret)} for secret in secrets])

    @route("GET", f"{IAM}/rules")
    def list_iam_rules(self, call):
        (secret,) = self._secrets("policy", call.query["policy_id"])
        rules = [
            {"permission_set_names": self.permission_sets[secret], "project_ids": [PROJECT]},
            {"permission_set_names": ["AllProductsFullAccess"], "project_ids": [OTHER_PROJECT]},
        ]
        return self.page(call, "rules", rules)

    def _secrets(self, kind, ids):
        return [secret for secret in self.permission_sets if _id(kind, secret) in ids]
