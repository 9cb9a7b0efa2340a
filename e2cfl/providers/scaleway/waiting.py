"""Retries and polls, all of them bounded."""

from collections.abc import Callable
from typing import TypeVar

import tenacity

from e2cfl.errors import ProviderError
from e2cfl.providers.polling import polls
from e2cfl.providers.scaleway.failures import Refused, Throttled, Unavailable
from e2cfl.system import parallel

ATTEMPTS = 6
SETTLE_SECONDS = 180
"""For a volume, a group, an address or a gateway to change state."""
POWER_SECONDS = 900
"""For a server to start, stop or go."""

Result = TypeVar("Result")


def _backoff(state: tenacity.RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    asked = error.retry_after if isinstance(error, Unavailable) else 0
    return max(min(asked, 60), (tenacity.wait_exponential(0.5, max=8) + tenacity.wait_random(0, 0.25))(state))


def retrying(call: Callable[[], Result], when: Callable[[BaseException], bool]) -> Result:
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(when),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        wait=_backoff,
        sleep=parallel.pause,
        reraise=True,
    )(call)


def create_once(create: Callable[[], Result], find: Callable[[], Result | None]) -> Result:
    """Create a thing, and look for it before each new attempt: an unanswered call may have worked."""
    unanswered: list[Unavailable] = []

    def attempt() -> Result:
        if unanswered and (found := find()) is not None:
            return found
        try:
            return create()
        except Unavailable as error:
            unanswered.append(error)
            raise

    # The transport has already repeated the look-up, and whatever was throttled.
    return retrying(attempt, lambda error: error in unanswered and not isinstance(error, Throttled))


def wait_for(what: str, check: Callable[[], Result | None], seconds: float) -> Result:
    """The first true value of `check`."""
    for _ in polls(seconds, longest_pause=5, first_pause=0.1):
        if result := check():
            return result
    hint = "look at it in https://console.scaleway.com, then try again"
    raise ProviderError(f"gave up after {seconds:.0f} s waiting for {what}", hint)


def once_settled(what: str, call: Callable[[], Result]) -> Result:
    """Repeat a call for as long as it is refused because its object is busy."""
    refusals: list[Refused] = []

    def attempt() -> tuple[Result] | None:
        try:
            return (call(),)
        except Refused as error:
            if not error.wrong_state:
                raise
            refusals.append(error)
            return None

    try:
        return wait_for(what, attempt, SETTLE_SECONDS)[0]
    except (Refused, Unavailable):
        raise
    except ProviderError as error:
        raise ProviderError(f"{error.message}. {refusals[-1].message}", error.hint) from None
