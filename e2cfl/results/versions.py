"""Which version of an app each run had."""

from collections.abc import Iterable
from pathlib import Path

from e2cfl.results.manifest import Manifest
from e2cfl.results.run import Run
from e2cfl.system.files import digest


def versions_of(runs: Iterable[Run]) -> dict[Path, str]:
    """Name each run's version, by its folder. Runs share one if they agree in all that either has read."""
    known: list[tuple[Manifest, str]] = []
    versions = {}
    for run in sorted(runs, key=lambda run: run.manifest.started):
        manifest = run.manifest
        name = next((name for other, name in known if _is_same(other, manifest)), None)
        if not name:
            hashes = [each.sha256 for each in manifest.inputs if each.is_read is not False]
            name = digest([hashes, manifest.data, _libraries(manifest)])[:6]
            if manifest.git and not manifest.git.dirty:
                name += f" (git {manifest.git.commit[:7]})"
            known.append((manifest, name))
        versions[run.folder] = name
    return versions


def _is_same(one: Manifest, other: Manifest) -> bool:
    hashes = [
        {each.path: each.sha256 for each in own.inputs if each.root == "artifacts"} for own in (one, other)
    ]
    read = {each.path for own in (one, other) for each in own.inputs if each.is_read is not False}
    has_same_data = all(other.data.get(path, own) == own for path, own in one.data.items())
    has_same_libraries = len({_libraries(one), _libraries(other)} - {None}) < 2
    return has_same_data and has_same_libraries and all(hashes[0].get(p) == hashes[1].get(p) for p in read)


def _libraries(manifest: Manifest) -> str | None:
    return manifest.settings.get("libraries")
