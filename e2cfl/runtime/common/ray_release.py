"""Which releases of Ray can run where strangers reach their ports."""

from .errors import RunError

# From this release on, each of Ray's ports asks for the token, and each node can have a private folder.
_OLDEST = (2, 55)


def check_can_be_closed(version: str) -> None:
    if tuple(map(int, version.split(".")[:2])) < _OLDEST:
        raise RunError(f"Ray {version} cannot be closed to strangers: use a later Flower, or a single host")
