"""Runs as a Serverless Job, and powers off the deployment's servers that have expired.

The expiry is read from each server's tag, so a run that comes too early does nothing.
"""

import json
import os
import sys
from datetime import UTC, datetime
from typing import Any
from urllib.parse import urlencode
from urllib.request import Request, urlopen

EXPIRY_TAG = "e2cfl-expires="
PAGE_SIZE = 100


def call(url: str, body: Any = None) -> Any:
    headers = {"X-Auth-Token": os.environ["E2CFL_KEY"], "Content-Type": "application/json"}
    with urlopen(Request(url, json.dumps(body).encode() if body else None, headers), timeout=20) as answer:
        return json.load(answer)


def expired_servers(url: str) -> list[str]:
    wanted, found, page = os.environ["E2CFL_TAG"], [], 1
    query = {"project": os.environ["E2CFL_PROJECT"], "tags": wanted, "per_page": PAGE_SIZE}
    while servers := call(f"{url}?{urlencode(query | {'page': page})}")["servers"]:
        page += 1
        for server in servers:
            ends = [tag.removeprefix(EXPIRY_TAG) for tag in server["tags"] if tag.startswith(EXPIRY_TAG)]
            has_expired = any(datetime.fromisoformat(end) <= datetime.now(UTC) for end in ends)
            if wanted in server["tags"] and has_expired and "poweroff" in server["allowed_actions"]:
                found.append(f"{url}/{server['id']}")
    return found


def main() -> None:
    failures = []
    # One failure must not leave the other servers running.
    for zone in os.environ["E2CFL_ZONES"].split():
        try:
            servers = expired_servers(f"{os.environ['E2CFL_API']}/instance/v1/zones/{zone}/servers")
        except (OSError, ValueError) as error:
            servers = []
            failures.append(f"{zone}: {error}")
        for server in servers:
            try:
                call(f"{server}/action", {"action": "poweroff"})
            except (OSError, ValueError) as error:
                failures.append(f"{server}: {error}")
    sys.exit("\n".join(failures) or None)


if __name__ == "__main__":
    main()
