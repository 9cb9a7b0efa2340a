"""Whether an API key can do its work until the deadline, found out without changing anything."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any

from e2cfl.errors import ProviderError
from e2cfl.providers.scaleway.api import Api, every
from e2cfl.providers.scaleway.failures import PERMISSION_SETS, Refused, permission_hint
from e2cfl.providers.scaleway.kinds import JOB_REGION
from e2cfl.providers.scaleway.settings import gateway_zone, region_of


def check_key(api: Api, iam_reader: Api, products: Sequence[str], zone: str, until: datetime | None) -> bool:
    """Raise if `api`'s key lacks a product's permission set, or expires too soon.

    Return whether its right to write is confirmed. A listing proves only the right to read, and the
    rest is in IAM, which the key of `iam_reader` may not be allowed to see.
    """
    missing = [PERMISSION_SETS[product] for product in products if not _can_list(api, product, zone)]
    key = check_expiry(api, iam_reader, until)
    granted = _granted_sets(iam_reader, key) if key else set()
    needed = [PERMISSION_SETS[product] for product in products]
    unconfirmed = [name for name in needed if not granted & {name, "AllProductsFullAccess"}]
    # A set that is merely absent proves nothing: one that e2cfl does not know may include it.
    missing += [name for name in unconfirmed if name not in missing and _is_read_only(name, granted)]
    if missing:
        message = f"the API key of {api.credentials.source} lacks {' and '.join(missing)}"
        raise ProviderError(message, permission_hint(missing))
    return not unconfirmed


def lacks_for_deadline_job(api: Api) -> list[str]:
    """Name the permission sets that the key needs to make the job, and is known not to have."""
    listings: dict[str, Callable[[], object]] = {
        "iam": lambda: api.iam.list_applications(organization_id=api.organization, page_size=1),
        "serverless-jobs": lambda: api.jobs.list_job_definitions(region=JOB_REGION, page_size=1),
        "secret-manager": lambda: api.secret.list_secrets(
            region=JOB_REGION, scheduled_for_deletion=False, page_size=1
        ),
    }
    key = check_expiry(api, api, None)
    granted = _granted_sets(api, key) if key else set()
    if granted >= {"IAMApplicationManager", "IAMPolicyManager"}:
        granted.add("IAMManager")
    if "AllProductsFullAccess" in granted:
        granted |= {PERMISSION_SETS["serverless-jobs"], PERMISSION_SETS["secret-manager"]}
    return [
        PERMISSION_SETS[product]
        for product, listing in listings.items()
        if (granted and PERMISSION_SETS[product] not in granted) or not _is_allowed(api, listing)
    ]


def check_expiry(api: Api, iam_reader: Api, until: datetime | None) -> Any:
    """Raise if the key would no longer work at that time. Return IAM's record of it, if that can be read."""
    if not api.credentials.access_key:
        return None
    try:
        key = iam_reader.iam.get_api_key(access_key=api.credentials.access_key)
    except ProviderError:
        return None
    if until and key.expires_at and key.expires_at <= until:
        raise ProviderError(
            f"the API key of {api.credentials.source} expires at {key.expires_at:%Y-%m-%d %H:%M %Z}, "
            "so it could not stop the servers at the deadline",
            "create a key that lasts longer",
        )
    return key


def _can_list(api: Api, product: str, zone: str) -> bool:
    listings: dict[str, Callable[[], object]] = {
        "instance": lambda: api.instance.list_servers(zone=zone, per_page=1),
        "block": lambda: api.block.list_volumes(zone=zone, page_size=1, include_deleted=False),
        "vpc": lambda: api.vpc.list_private_networks(region=region_of(zone), page_size=1),
        "vpc-gw": lambda: api.gateway.list_gateways(zone=gateway_zone(zone), page_size=1),
        "ipam": lambda: api.ipam.list_i_ps(region=region_of(zone), page_size=1),
    }
    return _is_allowed(api, listings[product])


def _is_allowed(api: Api, call: Callable[[], object]) -> bool:
    try:
        call()
    except Refused as error:
        if error.reason == "permissions_denied":
            return False
        if error.reason == "denied_authentication":
            message = f"the API key of {api.credentials.source} does not work. {error.message}"
            raise ProviderError(message, error.hint) from None
        raise
    return True


def _granted_sets(api: Api, key: Any) -> set[str]:
    """Name the permission sets of the key's owner on our project; none if IAM does not tell."""
    iam, project = api.iam, api.credentials.project
    owner = {"user_ids": [key.user_id]} if key.user_id else {"application_ids": [key.application_id]}
    try:
        within = {"organization_id": api.organization}
        if key.user_id and iam.get_user(user_id=key.user_id).type_ == "owner":
            return {"AllProductsFullAccess", "IAMManager"}
        policies = every(iam.list_policies, "policies", **within, **owner)
        if groups := [group.id for group in every(iam.list_groups, "groups", **within, **owner)]:
            policies += every(iam.list_policies, "policies", **within, group_ids=groups)
        rules = [rule for policy in policies for rule in every(iam.list_rules, "rules", policy_id=policy.id)]
    except ProviderError:
        return set()
    return {
        name
        for rule in rules
        if not rule.project_ids or project in rule.project_ids
        for name in rule.permission_set_names or ()
    }


def _is_read_only(needed: str, granted: set[str]) -> bool:
    # VPCFullAccess may cover private networks; the docs do not say.
    if not needed.endswith("FullAccess") or (needed == PERMISSION_SETS["vpc"] and "VPCFullAccess" in granted):
        return False
    return bool(granted & {needed.replace("FullAccess", "ReadOnly"), "AllProductsReadOnly"})
