"""The SDK's clients, with a sender of ours: its own has no timeout and no retry, and logs what it sends."""

import json
from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import requests
from scaleway import Client
from scaleway.block.v1 import BlockV1API
from scaleway.iam.v1alpha1 import IamV1Alpha1API
from scaleway.instance.v1.custom_api import InstanceUtilsV1API
from scaleway.ipam.v1 import IpamV1API
from scaleway.jobs.v1alpha2 import JobsV1Alpha2API
from scaleway.marketplace.v2 import MarketplaceV2API
from scaleway.product_catalog.v2alpha1 import ProductCatalogV2Alpha1PublicCatalogAPI
from scaleway.secret.v1beta1 import SecretV1Beta1API
from scaleway.vpc.v2 import VpcV2API
from scaleway.vpcgw.v2 import VpcgwV2API

from e2cfl.errors import ProviderError
from e2cfl.providers.scaleway.credentials import Credentials
from e2cfl.providers.scaleway.failures import Throttled, Unavailable, refusal
from e2cfl.providers.scaleway.waiting import retrying
from e2cfl.system.patching import patch
from e2cfl.version import __version__

MOST_PAGES = 200
REQUEST_SECONDS: float = 30


class Api:
    def __init__(self, credentials: Credentials) -> None:
        self.credentials = credentials
        # The SDK puts this project in every creation and every listing.
        client = Client(
            api_url=credentials.api_url, default_project_id=credentials.project, default_page_size=100
        )
        transport = Transport(credentials)

        def connect(product: Any) -> Any:
            # The SDK's validation would quote a malformed secret; `Credentials` are already checked.
            api = product(client, bypass_validation=True)
            patch(api, "_request", transport.request, "method path params headers body")
            return api

        self.instance = connect(InstanceUtilsV1API)
        self.block = connect(BlockV1API)
        self.vpc = connect(VpcV2API)
        self.gateway = connect(VpcgwV2API)
        self.ipam = connect(IpamV1API)
        self.iam = connect(IamV1Alpha1API)
        self.jobs = connect(JobsV1Alpha2API)
        self.secret = connect(SecretV1Beta1API)
        self.marketplace = connect(MarketplaceV2API)
        self.catalog = connect(ProductCatalogV2Alpha1PublicCatalogAPI)

    @cached_property
    def organization(self) -> str:
        """Its id, which IAM is asked for unless the profile has it."""
        if self.credentials.organization:
            return self.credentials.organization
        key = self.iam.get_api_key(access_key=self.credentials.access_key)
        if key.user_id:
            return str(self.iam.get_user(user_id=key.user_id).organization_id)
        return str(self.iam.get_application(application_id=key.application_id).organization_id)


def every(listing: Callable[..., Any], field: str, **filters: Any) -> list[Any]:
    """The items of all pages; those of a mapping come as pairs."""
    items: list[Any] = []
    for page in range(1, MOST_PAGES + 1):
        answer = listing(page=page, **filters)
        found = getattr(answer, field)
        items += found.items() if isinstance(found, dict) else found
        if not found or 0 < int(answer.total_count or 0) <= len(items):
            return items
    raise ProviderError(f"Scaleway's list of {field} runs over {MOST_PAGES} pages", "try again later")


class Transport:
    def __init__(self, credentials: Credentials) -> None:
        self._credentials = credentials

    def request(
        self,
        method: str,
        path: str,
        params: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        body: Any = None,
    ) -> requests.Response:
        """Take the place of the SDK's `API._request`, and return only on success."""
        # Repeating a creation blindly could make two.
        repeatable = Throttled if method == "POST" and not path.endswith("/action") else Unavailable
        sent_headers = {
            "Accept": "application/json",
            "User-Agent": f"e2cfl/{__version__}",
            "X-Auth-Token": self._credentials.secret_key,
        }
        data = None
        if method in ("POST", "PUT", "PATCH"):
            sent_headers["Content-Type"] = "application/json"
            data = body if isinstance(body, bytes) else json.dumps(body or {}).encode()
        query = {key: str(v).lower() if isinstance(v, bool) else v for key, v in (params or {}).items()}
        return retrying(
            lambda: self._send(method, path, query, sent_headers | dict(headers or {}), data),
            lambda error: isinstance(error, repeatable),
        )

    def _send(
        self, method: str, path: str, query: dict[str, Any], headers: dict[str, str], data: bytes | None
    ) -> requests.Response:
        call, url = f"{method} {path}", self._credentials.api_url
        try:
            # A redirect would carry the key to another host.
            response = requests.request(
                method,
                url + path,
                params=query,
                headers=headers,
                data=data,
                timeout=REQUEST_SECONDS,
                allow_redirects=False,
            )
        except requests.Timeout:
            raise Unavailable(f"{url} did not answer {call} within {REQUEST_SECONDS:g} s") from None
        except requests.RequestException as error:
            raise Unavailable(f"cannot reach {url} for {call} ({type(error).__name__})") from None
        status = response.status_code
        if status == 204:
            return response
        if status == 429:
            asked = response.headers.get("Retry-After", "")
            raise Throttled(f"Scaleway throttled {call}", int(asked) if asked.isdecimal() else 0)
        answer = self._decoded(response)
        if answer is None:
            raise Unavailable(f"Scaleway answered {call} with {status}, and no JSON")
        if status >= 500 and status != 501:
            raise Unavailable(f"Scaleway failed on {call} ({status}): {answer.get('message', '')}")
        if status >= 300:
            raise refusal(call, status, answer)
        # The Instance API counts in a header, and the SDK reads the body.
        if total := response.headers.get("X-Total-Count"):
            response._content = json.dumps(answer | {"total_count": total}).encode()
        return response

    def _decoded(self, response: requests.Response) -> dict[str, Any] | None:
        content = response.content
        if not response.ok:
            content = content.replace(self._credentials.secret_key.encode(), b"[secret]")
        try:
            answer = json.loads(content)
        except ValueError:
            return None
        return answer if isinstance(answer, dict) else None
