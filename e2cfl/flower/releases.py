"""Which releases of Flower e2cfl runs, and which an app allows."""

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from e2cfl.errors import E2cflError
from e2cfl.flower.app import App

OLDEST_SIMULATED, OLDEST_DEPLOYED = Version("1.13"), Version("1.25")
TESTED = ("1.42", "1.25")
"""Those that runtime/speedups/versions.toml has, the newest first."""


def specifier_of(chosen: str) -> SpecifierSet:
    """Turn the user's choice into a specifier. `1.36` stands for its newest patch."""
    return SpecifierSet(f"=={chosen}" + ".*" * (chosen.count(".") == 1))


def tested_releases(app: App) -> list[str]:
    """List those that the app allows."""
    return [each for each in TESTED if any(app.flower.specifier.filter(f"{each}.{n}" for n in range(10)))]


def check_not_too_old(app: App, chosen: str | None, oldest: Version, resolved: str | None = None) -> None:
    """Refuse an app, or the user's choice, that leaves no release from `oldest` on."""
    allowed = specifier_of(resolved or chosen or "") if resolved or chosen else app.flower.specifier
    later = [f"1.{minor}.{patch}" for minor in range(oldest.minor, 200) for patch in range(5)]
    named = [each.version.removesuffix(".*") for each in allowed if each.operator != "==="]
    if any(allowed.filter([*later, *(each for each in named if Version(each) >= oldest), "99"], True)):
        return
    who, way = ("simulate", "--flwr") if oldest == OLDEST_SIMULATED else ("the `flower` entry", "`flwr`")
    asked = (
        f"the app's dependencies give Flower {resolved}" if resolved else f"the app asks for '{app.flower}'"
    )
    raise E2cflError(
        f"Flower {chosen} is too old for {who}" if chosen else f"{asked}, which is too old for {who}",
        f"it needs {oldest} or later; choose one with {way}",
    )


def import_hint(app: App, installed: str, oldest: Version) -> str:
    """Return what to try if the app does not import on the release that it got by leaving the choice open."""
    bounds = [Version(each.version) for each in app.flower.specifier if each.operator in (">=", "~=")]
    lowest = max([oldest, *bounds])
    if not bounds or lowest >= Version(installed):
        return ""
    way = f"--flwr {lowest}" if oldest == OLDEST_SIMULATED else f'`flwr: "{lowest}"` in the entry'
    bound = "its lower bound" if lowest in bounds else "the oldest that the entry runs"
    return f"The app does not import on Flower {installed}, which it allows. Try {bound}: {way}"
