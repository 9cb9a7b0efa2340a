"""Builds the packages that come from the user's folders or from git, and again when they change."""

import tarfile
import zipfile
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from e2cfl.errors import E2cflError, listing
from e2cfl.flower.app import App
from e2cfl.flower.environment import projects
from e2cfl.flower.environment.kept import kept_packages
from e2cfl.flower.environment.lock import Lock
from e2cfl.flower.environment.resolver import Resolver
from e2cfl.flower.environment.store import stored
from e2cfl.flower.environment.uv import Uv, UvFailed, run_tool
from e2cfl.progress import Progress
from e2cfl.runtime.common.app.contents import files_in
from e2cfl.scenario.problems import short_path
from e2cfl.system.credentials import files_with_credentials, is_source
from e2cfl.system.files import Withheld
from e2cfl.system.masking import current_secrets


@dataclass(frozen=True)
class OwnPackages:
    files: list[Path]
    """A wheel for each; or its source if it has compiled parts, which each host then builds for itself."""
    app_is_compiled: bool


def build_own_packages(resolver: Resolver, lock: Lock) -> OwnPackages:
    files, own = (
        build_dependencies(resolver, lock),
        _app_package(resolver.app, resolver.uv, resolver.progress),
    )
    return OwnPackages([*files, *own], any(file.suffix != ".whl" for file in own))


def build_dependencies(resolver: Resolver, lock: Lock) -> list[Path]:
    uv, progress = resolver.uv, resolver.progress
    files = kept_packages(resolver.kept) if resolver.kept else []
    for package in [] if files else lock.own_packages:
        progress.waiting(f"building {package['name']}")
        try:
            is_folder = "directory" in package
            files.append(
                _from_folder(Path(package["directory"]["path"]), uv)
                if is_folder
                else _from_git(package["vcs"] | {"url": resolver.with_login(package["vcs"]["url"])}, uv)
            )
        except UvFailed as error:
            raise E2cflError(
                f"cannot build {package['name']}:\n{error.message}", "check that pip can install it"
            ) from None
    return files


def warn_of_credentials(lock: Lock, progress: Progress) -> None:
    for package in (each for each in lock.own_packages if "directory" in each):
        if private := _private_files(Path(package["directory"]["path"])):
            progress.warn(f"{package['name']} is built without the credentials in {listing(private)}")


def _app_package(app: App, uv: Uv, progress: Progress) -> list[Path]:
    """Build the app as `pip install .` would, for its metadata and its other packages."""
    is_package = "build-system" in projects.pyproject_of(app.folder) or (app.folder / "setup.py").exists()
    if app.sources and not is_package:
        return []
    progress.waiting(f"building {app.name}")
    try:
        # The components' packages are imported from the folder itself, so an edit there needs no new build.
        file = _from_folder(app.folder, uv, app.sources, app.withheld)
        return [file if file.suffix == ".whl" else _from_folder(app.folder, uv, withheld=app.withheld)]
    except UvFailed as error:
        if not app.sources:
            lack = f"{short_path(app.folder)} has no module for {app.serverapp}"
            message = f"{lack}, and cannot be built:\n{error.message}"
            raise E2cflError(message, "correct [tool.flwr.app.components]") from None
        # Flower itself runs an app that cannot be built.
        progress.detail(f"{app.name} runs from its folder, as it cannot be built:\n{error.message}")
        return []


def _from_folder(
    folder: Path, uv: Uv, ignored: Collection[Path] = (), withheld: Withheld | None = None
) -> Path:
    withheld = withheld or Withheld()

    def make(scratch: Path) -> Path:
        # Many apps pack their whole folder, data included.
        with projects.scratch_copies([folder], not ignored, withheld) as copies:
            return _build(copies.of(folder), scratch, uv)

    # Release 0.1 stored its builds with the credentials in them.
    left_out = [*(["cleaned"] if _private_files(folder) else []), *sorted(map(str, withheld.paths))]
    return stored(["folder", projects.content_digest(folder, ignored), *left_out], make)


def _private_files(folder: Path) -> list[str]:
    found = files_with_credentials(folder, files_in(folder))
    return sorted(short_path(each) for each in found if each.suffix != ".py")


def _from_git(source: dict[str, Any], uv: Uv) -> Path:
    def make(scratch: Path) -> Path:
        clone = scratch / "clone"
        run_tool(["git", "clone", "--quiet", "--", source["url"], clone], scratch, uv.variables)
        run_tool(["git", "checkout", "--quiet", source["commit-id"]], clone, uv.variables)
        run_tool(["git", "submodule", "--quiet", "update", "--init", "--recursive"], clone, uv.variables)
        return _build(clone / source.get("subdirectory", ""), scratch, uv)

    return stored(["git", source["commit-id"], source.get("subdirectory")], make)


def _build(copy: Path, scratch: Path, uv: Uv) -> Path:
    sources = [file for file in copy.rglob("*") if ".git" not in file.relative_to(copy).parts]
    uv.run(["build", "--wheel", "--quiet", "--out-dir", scratch / "built", copy], copy)
    (wheel,) = scratch.glob("built/*.whl")
    if wheel.name.endswith("-none-any.whl"):
        return _masked_wheel(wheel, scratch / wheel.name)
    for file in (each for each in sources if each.is_file() and not each.is_symlink()):
        file.write_bytes(_masked(file.name, file.read_bytes()))
    name = "-".join(wheel.name.split("-")[:2])
    with tarfile.open(scratch / f"{name}.tar.gz", "w:gz", dereference=True) as archive:
        for file in sources:
            archive.add(file, f"{name}/{file.relative_to(copy)}", recursive=False)
    return scratch / f"{name}.tar.gz"


def _masked_wheel(wheel: Path, target: Path) -> Path:
    """Return it without the credentials in its settings, and in the URLs of its metadata."""
    with zipfile.ZipFile(wheel) as old:
        members = [(each, old.read(each)) for each in old.infolist()]
    if all(_masked(each.filename, content) == content for each, content in members):
        return wheel
    with zipfile.ZipFile(target, "w") as new:
        for each, content in members:
            new.writestr(each, _masked(each.filename, content))
    return target


def _masked(name: str, content: bytes) -> bytes:
    is_settings = name.endswith("/METADATA") or (is_source(Path(name)) and not name.endswith(".py"))
    return current_secrets().mask_bytes(content) if is_settings else content
