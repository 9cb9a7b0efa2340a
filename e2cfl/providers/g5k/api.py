"""Grid'5000's REST API through enoslib's client, with timeouts, bounded retries and paging."""

import re
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from e2cfl.errors import ProviderError
from e2cfl.providers.g5k.credentials import FILE_NAME, Account
from e2cfl.system import parallel
from e2cfl.system.patching import patch

REQUEST_SECONDS = 90.0
ATTEMPTS = 5
FIRST_RETRY_SECONDS = 0.5
PAGE_SIZE = 100
CALLS_AT_ONCE = 8

Reply = TypeVar("Reply", bound=BaseModel)


class Unanswered(ProviderError):
    """The request may or may not have had its effect, and may work later."""


class Refused(ProviderError):
    """The request had no effect, and would be refused again."""

    def __init__(self, status: int, message: str, hint: str) -> None:
        super().__init__(message, hint)
        self.status = status


class _Page(BaseModel):
    items: list[Any]
    total: int = 0


class _Site(BaseModel):
    uid: str
    scheduler: str = "oar"


class Api:
    def __init__(self, account: Account) -> None:
        import requests
        from enoslib.infra.enos_g5k.g5k_api_utils import Client

        self.account = account
        self._password = account.password.get_secret_value() if account.password else ""
        # Not enoslib's shared client, which is anonymous on the real API whenever its file is wrong.
        self._client = Client(
            uri=account.uri.rstrip("/"),
            username=account.username if self._password else None,
            password=self._password.encode(),
            verify_ssl=account.verify_ssl,
        )
        # The client's own session retries too, with sleeps that cannot be abandoned.
        patch(self._client, "session", requests.Session())

    def sites(self) -> list[str]:
        """List the sites where OAR takes jobs."""
        names = (site.uid for site in self.each("/sites", _Site) if site.scheduler == "oar")
        return [name for name in names if name not in self.account.excluded_sites]

    def get(self, path: str, shape: type[Reply], **query: Any) -> Reply:
        return _retrying()(lambda: _shaped(shape, self._json("GET", path, query=query), path))

    def each(self, path: str, shape: type[Reply], **query: Any) -> Iterator[Reply]:
        """Yield a collection's items. A page is fetched only once the one before is used up."""
        offset = 0
        while True:
            page = self.get(path, _Page, offset=offset, limit=PAGE_SIZE, **query)
            yield from (_shaped(shape, item, path) for item in page.items)
            offset += len(page.items)
            if not page.items or offset >= page.total:
                return

    def send(self, method: str, path: str, body: Any = None) -> None:
        """Send a request that does no harm if it arrives twice."""
        _retrying()(lambda: self._request(method, path, body))

    def create(self, path: str, body: Any, shape: type[Reply], look_up: Callable[[], Reply | None]) -> Reply:
        """Create a thing once. After a POST with no clear answer, `look_up` tells whether it worked."""
        for attempt in _retrying():
            # Outside the attempt, since it has retries of its own.
            if attempt.retry_state.attempt_number > 1 and (found := look_up()):
                return found
            with attempt:
                created = _shaped(shape, self._json("POST", path, body), path)
        return created

    def _json(self, method: str, path: str, body: Any = None, query: Any = None) -> Any:
        response = self._request(method, path, body, query)
        try:
            return response.json()
        except ValueError:
            raise _unexpected(path, "it is not JSON") from None

    def _request(self, method: str, path: str, body: Any = None, query: Any = None) -> Any:
        import requests
        from grid5000.exceptions import Grid5000Error

        call = f"{method} {path}"
        later = "check your connection and https://www.grid5000.fr/status/, then try again"
        self._client.timeout = REQUEST_SECONDS
        try:
            kind = "application/json" if body is not None else None
            return self._client.http_request(method, path, query, body, content_type=kind)
        except Grid5000Error as error:
            status, reason = error.response_code, self._readable(error.error_message)
        except requests.exceptions.SSLError:
            message = f"no trusted TLS connection could be made to {self.account.uri}"
            raise Unanswered(message, f"check `uri` and `verify_ssl` in ~/{FILE_NAME}") from None
        except requests.Timeout:
            raise Unanswered(f"Grid'5000 did not answer {call} in {REQUEST_SECONDS:g} s", later) from None
        except OSError as error:
            message = f"cannot reach {self.account.uri} for {call}: {self._readable(error)}"
            raise Unanswered(message, later) from None
        if status == 401:
            message = f"Grid'5000 does not accept the credentials of {self.account.username}"
            raise Refused(status, message, f"correct `username` and `password` in ~/{FILE_NAME}")
        if status in (408, 429) or status >= 500:
            raise Unanswered(f"Grid'5000 answered {call} with {status}: {reason}", later)
        hint = "check the `g5k` block against what your account and project may use"
        raise Refused(status, f"Grid'5000 refused {call} with {status}: {reason}", hint)

    def _readable(self, reason: object) -> str:
        text = reason.decode(errors="replace") if isinstance(reason, bytes) else str(reason)
        text = text.replace(self._password, "***") if self._password else text
        if "<html" in text.lower():
            text = re.sub(r"<[^>]*>", " ", text)
        text = " ".join(text.split())
        # OAR gives its reason last, after all that its admission rules print.
        return text if len(text) <= 600 else f"{text[:200]} ... {text[-400:]}"


def _retrying() -> Retrying:
    return Retrying(
        retry=retry_if_exception_type(Unanswered),
        stop=stop_after_attempt(ATTEMPTS),
        wait=wait_exponential(FIRST_RETRY_SECONDS),
        sleep=parallel.pause,
        reraise=True,
    )


def _shaped(shape: type[Reply], data: Any, path: str) -> Reply:
    try:
        return shape.model_validate(data)
    except ValidationError as error:
        detail = error.errors()[0]
        raise _unexpected(path, f"{'.'.join(map(str, detail['loc']))}: {detail['msg']}") from None


def _unexpected(path: str, why: str) -> Unanswered:
    hint = f"check `uri` in ~/{FILE_NAME}, and that no proxy answers in its place"
    return Unanswered(f"Grid'5000's reply for {path} is not understood ({why})", hint)
