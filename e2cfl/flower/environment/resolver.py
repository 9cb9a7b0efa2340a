"""Resolves an app's dependencies with uv, once: a lock is reused until they or the index settings change."""

import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

from e2cfl.errors import E2cflError
from e2cfl.flower.app import App, lookup
from e2cfl.flower.environment import projects
from e2cfl.flower.environment.kept import kept_lock
from e2cfl.flower.environment.lock import LOCK_NAME, Lock, System, lock_text, portable_packages
from e2cfl.flower.environment.prepared import prepared_environment
from e2cfl.flower.environment.uv import Uv, UvFailed
from e2cfl.flower.releases import specifier_of, tested_releases
from e2cfl.progress import Progress
from e2cfl.system.cache import cache_folder
from e2cfl.system.files import digest, private_folder, write_atomically

# After the controller's own, those that most packages have wheels for come first.
PYTHONS = ("3.12", "3.11", "3.13", "3.14", "3.10")
_NO_SOLUTION = "No solution found"
_FORMAT = 1
_SETTINGS = re.compile(r"UV_(?!CACHE_DIR|HTTP_|CONCURRENT_|LINK_MODE|OFFLINE|\w*PASSWORD)\w+")


@dataclass(frozen=True)
class Resolver:
    app: App
    progress: Progress
    flower: str | None = None
    """The release that the user chose in place of the app."""
    with_ray: bool = False
    uv: Uv = field(default_factory=Uv)
    kept: Path | None = None
    """The `flower` folder of an earlier run, whose lock is used in place of resolving."""

    @cached_property
    def pythons(self) -> list[str]:
        """The versions that the app allows, in the order in which they are tried."""
        file = self.app.folder / ".python-version"
        pinned = re.findall(r"3\.\d+", file.read_text(errors="replace")) if file.is_file() else []
        ordered = dict.fromkeys([*pinned, "{}.{}".format(*sys.version_info), *PYTHONS])
        usable = [each for each in ordered if int(each[2:]) >= 10]
        if allowed := [
            each for each in usable if any(self.app.python.filter(f"{each}.{n}" for n in range(30)))
        ]:
            return allowed
        hint = f"allow one of {', '.join(sorted(PYTHONS))} in `requires-python`"
        raise E2cflError(f"the app needs Python {self.app.python}, and e2cfl cannot run it there", hint)

    def default_lock(self, system: System) -> Lock:
        """Resolve for the first Python that has a solution, or for an older one that compiles less."""
        if ready := prepared_environment(self.app.folder):
            return ready.whole_lock
        if self.kept:
            return kept_lock(self.kept, system)
        marker = self._folder / f"default-{system}"
        if marker.exists():
            return self.lock(marker.read_text(), system)
        found: list[Lock] = []
        errors = []
        for python in self.pythons:
            if found and not (found[-1].source_builds and "3.11" <= python < found[-1].python):
                continue
            try:
                found.append(self.lock(python, system))
            except UvFailed as error:
                errors.append(error.message)
                if _NO_SOLUTION not in error.message:
                    break
        if not found:
            source = "`wheels`" if self.uv.wheels else "the settings of pip or uv"
            hint = f"correct the app's dependencies or {source}, or name a Python that has them"
            raise E2cflError(f"cannot resolve the dependencies of {self.app.name}:\n{errors[0]}", hint)
        best = min(found, key=lambda each: each.source_builds)
        write_atomically(marker, best.python)
        return best

    def similar_lock(self, base: Lock, python: str, system: System, is_exact: bool) -> Lock | None:
        """Resolve for another Python or system, with the versions of `base` exactly or where possible.

        Return None if that fails, changes Flower, or has more packages to compile.
        """
        if (python, system) == (base.python, base.system):
            return base
        if self.kept and system.machine == base.system.machine:
            return base if python == base.python else None
        refusal = self._folder / f"none-{digest([base.text, python, system, is_exact])}"
        try:
            lock = None if refusal.exists() else self.lock(python, system, base, is_exact)
        except UvFailed as error:
            if _NO_SOLUTION not in error.message:
                raise
            refusal.touch()
            return None
        return (
            lock if lock and lock.flower == base.flower and lock.source_builds <= base.source_builds else None
        )

    def lock(self, python: str, system: System, base: Lock | None = None, is_exact: bool = False) -> Lock:
        file = self._folder / f"{python}-{system}-{digest([base and base.text, is_exact])}.toml"
        if not file.exists():
            self.progress.waiting(f"resolving the app's dependencies for Python {python}")
            with projects.scratch_copies(self._sources) as copies:
                packages = self._compile(copies, python, system, base, is_exact)
            write_atomically(file, lock_text(packages, python))
        return Lock(file.read_text(encoding="utf-8"), python, system)

    def _compile(
        self, copies: projects.Copies, python: str, system: System, base: Lock | None, is_exact: bool
    ) -> list[dict[str, Any]]:
        app, output = copies.of(self.app.folder), copies.root / LOCK_NAME
        project = projects.pyproject_of(app)

        def listed(name: str, lines: Sequence[str]) -> Path:
            (copies.root / name).write_text("".join(f"{line}\n" for line in lines))
            return copies.root / name

        extras = ",".join(
            sorted(self.app.flower.extras - {"simulation"} | ({"simulation"} if self.with_ray else set()))
        )
        # uv settles what comes first before the rest, so the app gets the newest Flower that it can have.
        first = listed("first.in", [f"flwr[{extras}]"])
        arguments: list[str | Path] = ["pip", "compile", first, "pyproject.toml", "--quiet", "-o", output]
        arguments += ["--python-version", python, "--python-platform", str(system)]
        # An option would take the place of the user's variable, and not add to it.
        for option, variable in (("--constraints", "UV_CONSTRAINT"), ("--overrides", "UV_OVERRIDE")):
            arguments += [f"{option}={file}" for file in self.uv.variables.get(variable, "").split()]
        if self.flower:
            arguments += ["--overrides", listed("flower.in", [f"flwr[{extras}]{specifier_of(self.flower)}"])]
        has_uv_lock = any(
            (each / "uv.lock").is_file() for each in self._sources if self.app.folder.is_relative_to(each)
        )
        arguments += [f"--group={name}" for name in _default_groups(project) if has_uv_lock]
        # uv keeps the versions that it finds in its output, while they still suit.
        if base:
            output.write_text(base.text, encoding="utf-8")
        elif has_uv_lock:
            self.uv.run(["export", "--frozen", "--quiet", "--no-emit-project", "-o", output], app)
        if base and is_exact:
            # A build such as +cpu may exist for one kind of machine alone.
            same = system.machine == base.system.machine
            pins = [
                f"{each.name}=={each.version if same else each.version.partition('+')[0]}"
                for each in base.downloads
                if each.version
            ]
            arguments += ["--constraints", listed("pins.in", pins)]
        has_default_index = any(each.get("default") for each in lookup(project, "tool.uv.index") or [])
        # The app's own choice wins over ours, and an earlier lock has made it already.
        tested = [] if self.flower or base or has_uv_lock else tested_releases(self.app)
        for release in [*tested, None]:
            pin = ["--constraints", str(listed("tested.in", [f"flwr=={release}.*"]))] if release else []
            try:
                self.uv.run([*arguments, *pin], app, without=["UV_DEFAULT_INDEX"] * has_default_index)
                break
            except UvFailed as error:
                if not (release and _NO_SOLUTION in error.message):
                    raise UvFailed(error.message.replace(str(copies.root), "")) from None
        packages = portable_packages(output, copies)
        return [each for each in packages if lookup(each, "directory.path") != str(self.app.folder)]

    def with_login(self, url: str) -> str:
        """Put back the password that a lock leaves out. Only this machine may use the result."""
        place = urlsplit(url)
        login = self._logins.get(place.netloc)
        return place._replace(netloc=f"{login}@{place.netloc}").geturl() if login else url

    @cached_property
    def _logins(self) -> dict[str, str]:
        return projects.logins_in(self._sources, self.uv.variables)

    @cached_property
    def _sources(self) -> list[Path]:
        return projects.local_sources(self.app.folder)

    @cached_property
    def _folder(self) -> Path:
        settings = {name: value for name, value in self.uv.variables.items() if _SETTINGS.fullmatch(name)}
        named = [*settings.get("UV_FIND_LINKS", "").split(","), *settings.get("UV_CONSTRAINT", "").split()]
        paths = [
            Path(unquote(each.removeprefix("file://"))) for each in named if each.startswith(("/", "file://"))
        ]
        listings = []
        for path in paths:
            with suppress(OSError):
                files = sorted(path.iterdir()) if path.is_dir() else [path]
                listings += [[file.name, file.stat().st_size, file.stat().st_mtime_ns] for file in files]
        inputs = [
            [projects.dependency_digest(each, self.app.sources) for each in self._sources],
            # Only an app that names no other folder can share the lock of its copy.
            self._sources if len(self._sources) > 1 or (self.app.folder / "setup.py").exists() else None,
            # The empty place keeps the locks of release 0.1, by which its finished trials are known.
            [self.flower, self.with_ray, (), self.uv.index_options, settings, listings],
        ]
        return private_folder(cache_folder() / f"locks-{_FORMAT}" / digest(inputs))


def _default_groups(project: dict[str, Any]) -> list[str]:
    """Return the dependency groups that `uv sync` would install."""
    chosen = lookup(project, "tool.uv.default-groups")
    chosen = ["dev"] if chosen is None else chosen
    return [name for name in project.get("dependency-groups", {}) if chosen == "all" or name in chosen]
