"""The user's own folders that an app depends on, and scratch copies of them.

Build tools write into the folder that they build, so they only ever get a copy.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit

from e2cfl.flower.app import lookup, read_toml
from e2cfl.runtime.common.app.contents import files_in
from e2cfl.system.credentials import files_with_credentials, is_source
from e2cfl.system.files import digest, file_digest

LARGE_BYTES = 2**20

_DEPENDENCY_FILES = ("pyproject.toml", "setup.cfg", "setup.py", "*requirements*.txt", "*requirements*.in")
_PATH_REFERENCE = re.compile(
    r"@\s*(?:file:(?://)?)?(\{root[\w:]*\}|/?\$\{PROJECT_ROOT\}|(?=[./]))([^\s\"';#]*)"
)
# That extra is Ray, which only `--engine ray` uses.
_SIMULATION_EXTRA = re.compile(r"(?i)(?<![\w.-])flwr\s*\[([\w\s,-]*)\]")
_NEIGHBOURING_LEVELS = 3


def pyproject_of(folder: Path) -> dict[str, Any]:
    file = folder / "pyproject.toml"
    return read_toml(file) if file.is_file() else {}


def local_sources(app: Path) -> list[Path]:
    """Return the app's folder, then the folders and archives that it names, directly or through them."""
    found = [app]
    for folder in found:
        for path in _named_by(folder) if folder.is_dir() else ():
            if (path := Path(os.path.normpath(folder / path))) not in found and path.exists():
                found.append(path)
    return found


def _named_by(folder: Path) -> Iterator[Path]:
    data = pyproject_of(folder)
    tables = [lookup(data, each) or {} for each in ("tool.uv.sources", "tool.poetry.dependencies")]
    for value in (value for table in tables for value in table.values()):
        paths = [lookup(each, "path") for each in (value if isinstance(value, list) else [value])]
        yield from map(Path, filter(None, paths))
    links = [
        *(lookup(data, "tool.uv.find-links") or []),
        *(each.get("url", "") for each in lookup(data, "tool.uv.index") or []),
    ]
    yield from (Path(each) for each in links if each and "://" not in each)
    for file in _dependency_files(folder):
        for base, rest in _PATH_REFERENCE.findall(file.read_text(errors="replace")):
            yield Path("." + "/.." * base.count(":parent") + unquote(rest) if base else unquote(rest))
    for root in (folder, *folder.parents):
        with suppress(OSError):
            patterns = lookup(pyproject_of(root), "tool.uv.workspace.members") or []
            members = [member for pattern in patterns for member in root.glob(pattern) if member.is_dir()]
            if members and folder in (root, *members):
                yield from (root, *members)


def logins_in(sources: Iterable[Path], variables: Mapping[str, str]) -> dict[str, str]:
    """Return the `user:password` of each server for which the projects have one. A lock has none."""
    logins = {}
    for folder in filter(Path.is_dir, sources):
        for file in [*_dependency_files(folder), *folder.glob("uv.toml")]:
            for login, server in re.findall(
                r"https?://([^/@\s\"']+)@([^/\s\"']+)", file.read_text(errors="replace")
            ):
                logins[server] = login
        for index in lookup(pyproject_of(folder), "tool.uv.index") or []:
            prefix = "UV_INDEX_" + re.sub(r"\W", "_", index.get("name", "")).upper()
            if password := variables.get(f"{prefix}_PASSWORD"):
                parts = variables.get(f"{prefix}_USERNAME", ""), password
                logins[urlsplit(index["url"]).netloc] = ":".join(quote(each, safe="") for each in parts)
    return logins


def dependency_digest(path: Path, ignored: Collection[Path]) -> Any:
    """Return a value that changes whenever the project's dependencies may have."""
    data = pyproject_of(path)
    if "project" not in data or lookup(data, "project.dynamic") not in (None, ["version"]):
        return content_digest(path, ignored)
    tools = {name: table for name, table in data.get("tool", {}).items() if name in ("uv", "poetry")}
    files = [path / name for name in ("uv.lock", "uv.toml", ".python-version") if (path / name).is_file()]
    return [data["project"], data.get("dependency-groups"), tools, [*map(file_digest, files)]]


def content_digest(path: Path, ignored: Collection[Path] = ()) -> str:
    """Hash a file or a folder. Files in `ignored` count by their names, and large ones by size and date."""

    def describe(file: Path) -> object:
        if any(map(file.is_relative_to, ignored)):
            return None
        status = file.stat()
        return file_digest(file) if status.st_size < LARGE_BYTES else [status.st_size, status.st_mtime_ns]

    return digest([[str(file.relative_to(path)), describe(file)] for file in _files(path)])


class Copies:
    """Copies under one root, at their own absolute paths, so that relative references between them hold."""

    def __init__(self, root: Path) -> None:
        self.root = root

    def of(self, original: Path) -> Path:
        return self.root / original.relative_to("/")

    def original(self, copy: Path) -> Path:
        return Path("/", copy.relative_to(self.root)) if copy.is_relative_to(self.root) else copy


@contextmanager
def scratch_copies(
    sources: list[Path], with_large_files: bool = True, withheld: Container[Path] = ()
) -> Iterator[Copies]:
    with tempfile.TemporaryDirectory(prefix="e2cfl-build-") as name:
        copies = Copies(Path(name).resolve())
        files = dict.fromkeys(file for source in sources for file in _files(source) if file not in withheld)
        # A build packs what it finds into a wheel, which goes to the hosts.
        private = {file for each in sources for file in files_with_credentials(each, _files(each))}
        for file in (each for each in files if each not in private or is_source(each)):
            copies.of(file).parent.mkdir(parents=True, exist_ok=True)
            if file.stat().st_size < LARGE_BYTES:
                shutil.copyfile(file, copies.of(file))
                copies.of(file).chmod(file.stat().st_mode | 0o600)
            elif with_large_files:
                copies.of(file).symlink_to(file)
        for folder in filter(Path.is_dir, sources):
            _link_surroundings(folder, copies)
            for file in _dependency_files(copies.of(folder)):
                text = _SIMULATION_EXTRA.sub(_without_ray, file.read_text("utf-8-sig", "surrogateescape"))
                for source in sources[1:]:
                    for path in {str(source), source.as_uri().removeprefix("file://")}:
                        text = re.sub(
                            rf"(file://|[\"'\s@]){re.escape(path)}(?![\w.-])",
                            lambda match: f"{match[1]}{copies.root}{match[0][len(match[1]) :]}",
                            text,
                        )
                file.unlink()
                file.write_text(text, "utf-8", "surrogateescape")
        yield copies


def _link_surroundings(folder: Path, copies: Copies) -> None:
    """Let a build read a file such as ../README.md, and take its version from git."""
    copies.of(folder).mkdir(parents=True, exist_ok=True)
    for level, above in enumerate((folder, *folder.parents)):
        if (above / ".git").is_dir() and not copies.of(above / ".git").exists():
            _link_all((above / ".git").iterdir(), copies)
            # Git rewrites it even when it is only asked for a version.
            if (index := copies.of(above / ".git/index")).exists():
                index.unlink()
                shutil.copyfile(above / ".git/index", index)
        if 0 < level <= _NEIGHBOURING_LEVELS:
            with suppress(OSError):
                _link_all(filter(Path.is_file, above.iterdir()), copies)


def _link_all(paths: Iterable[Path], copies: Copies) -> None:
    for path in paths:
        copies.of(path).parent.mkdir(exist_ok=True)
        with suppress(FileExistsError):
            copies.of(path).symlink_to(path)


def _without_ray(match: re.Match[str]) -> str:
    extras = [name for name in map(str.strip, match[1].split(",")) if name != "simulation"]
    return f"flwr[{','.join(extras)}]" if extras else "flwr"


def _dependency_files(folder: Path) -> list[Path]:
    patterns = (*_DEPENDENCY_FILES, "requirements/*.txt")
    return [file for pattern in patterns for file in sorted(folder.glob(pattern)) if file.is_file()]


def _files(path: Path) -> Iterator[Path]:
    for file in files_in(path) if path.is_dir() else [path]:
        parts = file.relative_to(path).parts
        # setuptools would pack what an earlier build left in these.
        if parts[:2] != ("build", "lib") and not any(part.endswith(".egg-info") for part in parts):
            yield file
