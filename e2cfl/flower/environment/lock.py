"""A lock: one version of every package, with the file that a given Python and system install it from."""

import os
import platform
import re
import tomllib
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self
from urllib.parse import unquote, urlsplit

import tomli_w
from packaging import tags
from packaging.utils import parse_wheel_filename

from e2cfl.flower.environment.projects import Copies
from e2cfl.runtime.common.installing.host_survey import glibc_version

LOCK_NAME = "pylock.toml"

# The releases of glibc that uv can resolve for.
_GLIBC_MINORS = (17, 28, *range(31, 41))
_USUAL_GLIBC = "2.28"


@dataclass(frozen=True, order=True)
class System:
    """A kind of Linux host."""

    glibc_minor: int
    machine: str

    @classmethod
    def of(cls, machine: str, glibc: str | None) -> Self:
        minor = int((glibc or _USUAL_GLIBC).split(".")[1])
        return cls(max([each for each in _GLIBC_MINORS if each <= minor] or _GLIBC_MINORS[:1]), machine)

    @classmethod
    def here(cls) -> Self:
        """Return the controller's, or the most usual if that does not run Linux."""
        return cls.of(platform.machine() if platform.system() == "Linux" else "x86_64", glibc_version())

    def __str__(self) -> str:
        return f"{self.machine}-manylinux_2_{self.glibc_minor}"


@dataclass(frozen=True)
class Download:
    """The file of a package that comes from an index, a folder of wheels or a URL."""

    name: str
    version: str
    url: str
    sha256: str | None
    subdirectory: str | None = None

    @property
    def filename(self) -> str:
        return unquote(urlsplit(self.url).path.rpartition("/")[2])

    @property
    def is_wheel(self) -> bool:
        return self.filename.endswith(".whl")

    @property
    def origin(self) -> str:
        """A host that can read one file of an origin is taken to read them all."""
        return self.url if self.url.startswith("file:") else urlsplit(self.url).netloc

    def entry(self) -> dict[str, Any]:
        """Return its table in a pylock.toml."""
        file = {"url": self.url, "hashes": {"sha256": self.sha256} if self.sha256 else {}}
        file |= {"subdirectory": self.subdirectory} if self.subdirectory else {}
        source = {"wheels": [file]} if self.is_wheel else {"archive": file}
        return {"name": self.name, **({"version": self.version} if self.version else {}), **source}


@dataclass(frozen=True)
class Lock:
    text: str
    """In the standard format of pylock.toml."""
    python: str
    system: System

    @cached_property
    def packages(self) -> list[dict[str, Any]]:
        return list(tomllib.loads(self.text).get("packages", []))

    @property
    def flower(self) -> str | None:
        """Its version of Flower, unless that is built from a folder."""
        return next((each.get("version") for each in self.packages if each["name"] == "flwr"), None)

    @property
    def own_packages(self) -> list[dict[str, Any]]:
        """Those that are built on the controller: from the user's folders, and from git."""
        return [each for each in self.packages if "directory" in each or "vcs" in each]

    @cached_property
    def downloads(self) -> list[Download]:
        ranks = {tag: rank for rank, tag in enumerate(self._tags())}

        def rank(wheel: dict[str, Any]) -> int:
            wheel_tags = parse_wheel_filename(unquote(urlsplit(wheel["url"]).path.rpartition("/")[2]))[3]
            return min(ranks.get(tag, len(ranks)) for tag in wheel_tags)

        found = []
        for each in self.packages:
            wheels = [wheel for wheel in sorted(each.get("wheels", []), key=rank) if rank(wheel) < len(ranks)]
            if file := next(filter(None, [*wheels, each.get("archive"), each.get("sdist")]), None):
                sha256 = file.get("hashes", {}).get("sha256")
                found.append(
                    Download(
                        each["name"], each.get("version", ""), file["url"], sha256, file.get("subdirectory")
                    )
                )
        return found

    @property
    def source_builds(self) -> int:
        return sum(not each.is_wheel for each in self.downloads)

    def _tags(self) -> list[tags.Tag]:
        names = [f"manylinux_2_{minor}" for minor in range(self.system.glibc_minor, 4, -1)]
        names += ["manylinux2014", "manylinux2010", "manylinux1", "linux"]
        platforms = [f"{name}_{self.system.machine}" for name in names]
        version, interpreter = tuple(map(int, self.python.split("."))), "cp" + self.python.replace(".", "")
        return [
            *tags.cpython_tags(version, [interpreter], platforms),
            *tags.compatible_tags(version, interpreter, platforms),
        ]


def lock_text(packages: list[dict[str, Any]], python: str) -> str:
    header = {"lock-version": "1.0", "created-by": "e2cfl", "requires-python": f"=={python}.*"}
    return tomli_w.dumps(header | {"packages": packages})


def portable_packages(file: Path, copies: Copies) -> list[dict[str, Any]]:
    """Read a lock that uv wrote among the copies, so that it names the originals and holds no password."""
    packages: list[dict[str, Any]] = tomllib.loads(file.read_text(encoding="utf-8")).get("packages", [])
    for package in packages:
        sources = [package[key] for key in ("directory", "archive", "sdist", "vcs") if key in package]
        for source in [*sources, *package.get("wheels", [])]:
            if source.get("url", "").startswith("file://") and "vcs" not in package:
                source["path"] = unquote(urlsplit(source.pop("url")).path)
            if "path" in source:
                path = copies.original(Path(os.path.normpath(file.parent / source.pop("path"))))
                source |= {"path": str(path)} if "directory" in package else {"url": path.as_uri()}
            else:
                source["url"] = re.sub(r"^(https?://)[^/@]*@", r"\1", source["url"])
        package.pop("index", None)
    return packages
