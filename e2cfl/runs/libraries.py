"""A digest of what is installed for an app, made without installing it."""

from collections.abc import Iterable
from pathlib import Path

from packaging.version import Version

from e2cfl.flower.environment.kept import kept_lock, kept_packages
from e2cfl.flower.environment.lock import LOCK_NAME, Lock, System
from e2cfl.flower.environment.own_packages import build_dependencies, warn_of_credentials
from e2cfl.flower.environment.resolver import Resolver
from e2cfl.flower.releases import check_not_too_old
from e2cfl.system.files import digest, file_digest


def resolved_libraries(resolver: Resolver, oldest: Version) -> str:
    """Resolve and build the dependencies, so that an app which cannot be installed costs no machine."""
    check_not_too_old(resolver.app, resolver.flower, oldest)
    with resolver.progress.step("Resolving the app's dependencies"):
        lock = resolver.default_lock(System.here())
        check_not_too_old(resolver.app, resolver.flower, oldest, lock.flower)
        warn_of_credentials(lock, resolver.progress)
        return _digest(lock, build_dependencies(resolver, lock))


def kept_libraries(results: Path) -> list[str]:
    """Return the digest for each lock that a results folder keeps."""
    locks = [*results.glob(f"flower/{LOCK_NAME}"), *sorted(results.glob(f"entry-*/flower/{LOCK_NAME}"))]
    return [_digest(kept_lock(each.parent, System.here()), kept_packages(each.parent)) for each in locks]


def named_libraries(python: str) -> str:
    """Digest an environment of the user's own, by the packages that are in it."""
    return digest(
        [python, sorted(each.name for each in Path(python).parent.parent.glob("lib/*/*/*.dist-info"))]
    )


def _digest(lock: Lock, built: Iterable[Path]) -> str:
    downloads = [(each.name, each.version, each.sha256) for each in lock.downloads]
    return digest([downloads, sorted(map(file_digest, built))])
