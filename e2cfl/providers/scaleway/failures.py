"""The API's ways of saying no, told so that a user can act."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from e2cfl.errors import ProviderError

QUOTA_HINT = (
    "verify your identity in Scaleway's console if you have not, then ask its support for more "
    "(https://console.scaleway.com/organization/quotas); or lower 'quantity', or list more zones under 'zone'"
)
STOCK_HINT = "list more zones under 'zone', choose another 'commercial_type', or try later"
# The permission set that e2cfl needs, by the first part of an API's paths.
PERMISSION_SETS = {
    "instance": "InstancesFullAccess",
    "block": "BlockStorageFullAccess",
    "vpc": "PrivateNetworksFullAccess",
    "vpc-gw": "VPCGatewayFullAccess",
    "ipam": "IPAMReadOnly",
    "iam": "IAMManager",
    "serverless-jobs": "ServerlessJobsFullAccess",
    "secret-manager": "SecretManagerFullAccess",
}
_HINTS = {
    "quotas_exceeded": QUOTA_HINT,
    "out_of_stock": STOCK_HINT,
    "denied_authentication": "check that the API key exists and has not expired",
    "permissions_denied": "check the API key's permissions on this project",
    "locked": "ask Scaleway's support why it is locked",
}


class Unavailable(ProviderError):
    """No usable answer came. The call may have had its effect all the same."""

    def __init__(self, message: str, retry_after: float = 0) -> None:
        super().__init__(message, "check the network and https://status.scaleway.com, then try again")
        self.retry_after = retry_after


class Throttled(Unavailable):
    """The call had no effect, and may be repeated whatever it is."""


class Refused(ProviderError):
    """The call had no effect. `reason` is the API's type of error."""

    def __init__(self, message: str, reason: str, status: int = 0, hint: str = "") -> None:
        super().__init__(message, hint or _HINTS.get(reason, ""))
        self.reason = reason
        self.status = status

    @property
    def no_room(self) -> bool:
        """Tell whether another zone might do."""
        return self.reason in ("out_of_stock", "quotas_exceeded")

    @property
    def wrong_state(self) -> bool:
        """Tell whether the same call might succeed a moment later."""
        return self.reason in ("transient_state", "precondition_failed", "conflict", "invalid_request_error")


@contextmanager
def gone_is_fine() -> Iterator[None]:
    try:
        yield
    except Refused as error:
        if error.status != 404:
            raise


def refusal(call: str, status: int, body: dict[str, Any]) -> Refused:
    message = str(body.get("message") or "")
    reason = str(body.get("type") or {401: "denied_authentication", 404: "not_found"}.get(status, ""))
    if (status, reason) == (403, "authorization_required"):
        reason = "permissions_denied"
    if reason == "invalid_request_error" and re.search("quota", message, re.IGNORECASE):
        reason = "quotas_exceeded"
    details = [body.get("help_message"), body.get("fields"), *map(_detail, body.get("details") or ())]
    cause = "; ".join(str(part) for part in [message or reason, *details] if part)
    hint = ""
    if reason == "permissions_denied":
        # Creating a server creates a block volume too, through the Instance API.
        needed = PERMISSION_SETS.get("block" if "volume" in cause else call.split("/")[1])
        hint = permission_hint([needed]) if needed else ""
    return Refused(f"Scaleway refused {call} ({status}): {cause}", reason, status, hint)


def permission_hint(permission_sets: Sequence[str]) -> str:
    return (
        f"give the key's owner {' and '.join(permission_sets)}, at https://console.scaleway.com/iam/policies"
    )


def _detail(detail: Any) -> str:
    return ", ".join(f"{key} {value}" for key, value in detail.items()) if isinstance(detail, dict) else ""
