"""e2cfl itself, for a machine that is to run its loop: its source, and the libraries that it needs there."""

from collections.abc import Collection
from importlib.metadata import distribution, version
from pathlib import Path

from packaging.requirements import Requirement

from e2cfl.errors import E2cflError
from e2cfl.flower.environment.installation import HostFacts, Installation, installation_of
from e2cfl.flower.environment.lock import LOCK_NAME, Lock, lock_text, portable_packages
from e2cfl.flower.environment.own_packages import OwnPackages
from e2cfl.flower.environment.projects import scratch_copies
from e2cfl.flower.environment.store import stored
from e2cfl.flower.environment.uv import Uv, UvFailed
from e2cfl.progress import Progress
from e2cfl.runtime.common.app.contents import files_in
from e2cfl.version import __version__

# Those that ansible-core runs under.
PYTHONS = ("3.12", "3.11")
_NOT_NEEDED = ("enoslib", "python-grid5000", "scaleway", "py-rattler", "noto-")
_PACKAGE = Path(__file__).resolve().parents[1]
_ENTRY_POINTS = """\
[e2cfl.providers]
local = e2cfl.providers.local:LocalProvider
static = e2cfl.providers.static:StaticProvider
slurm = e2cfl.providers.slurm.inside_job:InsideJobProvider
"""


def own_source() -> dict[str, Path | bytes]:
    """Return the files of a folder for PYTHONPATH."""
    files: dict[str, Path | bytes] = {
        f"e2cfl/{file.relative_to(_PACKAGE)}": file
        for file in files_in(_PACKAGE)
        if not file.is_relative_to(_PACKAGE / "bundled")
    }
    metadata = f"Metadata-Version: 2.1\nName: e2cfl\nVersion: {__version__}\n"
    described = {"METADATA": metadata, "entry_points.txt": _ENTRY_POINTS}
    return files | {
        f"e2cfl-{__version__}.dist-info/{name}": text.encode() for name, text in described.items()
    }


def own_libraries(facts: HostFacts, also: Collection[str], progress: Progress) -> Installation:
    """`also` names further packages, which come in the versions that are installed here."""
    needed = [Requirement(each) for each in distribution("e2cfl").requires or ()]
    lines = [
        str(each) for each in needed if not each.marker and not each.name.startswith((*_NOT_NEEDED, "uv"))
    ]
    lines += [f"{name}=={version(name)}" for name in ("uv", *sorted(also))]
    python, uv = next((each for each in PYTHONS if each in facts.pythons), PYTHONS[0]), Uv()

    def make(scratch: Path) -> Path:
        with scratch_copies([]) as copies:
            (copies.root / "e2cfl.in").write_text("\n".join(lines))
            options = [
                "--only-binary=:all:",
                f"--python-version={python}",
                f"--python-platform={facts.system}",
            ]
            uv.run(["pip", "compile", "e2cfl.in", "--quiet", *options, "-o", LOCK_NAME], copies.root)
            text = lock_text(portable_packages(copies.root / LOCK_NAME, copies), python)
        (scratch / LOCK_NAME).write_text(text, encoding="utf-8")
        return scratch / LOCK_NAME

    progress.waiting("resolving e2cfl's own libraries")
    indexes = {name: value for name, value in uv.variables.items() if "INDEX" in name or "LINKS" in name}
    try:
        text = stored([lines, python, str(facts.system), indexes], make).read_text(encoding="utf-8")
    except UvFailed as error:
        raise E2cflError(
            f"e2cfl cannot be installed on {facts.system}:\n{error.message}", "leave out --detach"
        ) from None
    return installation_of(Lock(text, python, facts.system), OwnPackages([], False), facts, uv, progress, str)
