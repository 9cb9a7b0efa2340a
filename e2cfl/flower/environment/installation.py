"""Decides what each host, or a simulation, installs, and which files it must be sent for that."""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self
from urllib.parse import quote

from e2cfl.errors import E2cflError, counted
from e2cfl.flower.environment import store, tools
from e2cfl.flower.environment.kept import keep_locks
from e2cfl.flower.environment.lock import Download, Lock, System, lock_text
from e2cfl.flower.environment.own_packages import OwnPackages, build_own_packages
from e2cfl.flower.environment.prepared import prepared_environment
from e2cfl.flower.environment.resolver import Resolver
from e2cfl.flower.environment.uv import Uv, UvFailed
from e2cfl.progress import Progress
from e2cfl.runtime.common.installing.environment import STORE_URL
from e2cfl.runtime.common.installing.host_survey import find_python
from e2cfl.runtime.common.installing.orders import EnvironmentOrder
from e2cfl.system.cache import cache_folder
from e2cfl.system.files import digest
from e2cfl.system.parallel import in_parallel

_DOWNLOADS_AT_ONCE = 8


@dataclass(frozen=True)
class HostFacts:
    """What `runtime.common.installing.host_survey` answers."""

    cache: str
    system: System
    pythons: dict[str, str]
    """The path of each version that it has."""
    origins: set[str] | None
    """Those that it can download from; None if it is taken to reach them all."""
    stored: set[str]
    environments: set[str] = field(default_factory=set)
    """Those that it has made already, each as its Python's version and its name."""

    @classmethod
    def of_controller(cls, python: str) -> Self:
        is_own = python == "{}.{}".format(*sys.version_info)
        path = str(Path(sys.executable).resolve()) if is_own else find_python(python, cache_folder())
        system = System.here()
        return cls(
            str(cache_folder()), system, {python: path} if path else {}, None, {tools.uv_path(system.machine)}
        )

    def reaches(self, download: Download) -> bool:
        return self.origins is None or download.origin in self.origins


@dataclass(frozen=True)
class Installation:
    order: EnvironmentOrder
    files: list[Path]
    """Those of the controller's cache that the host's lacks."""
    lock: Lock

    def for_ansible(self) -> dict[str, Any]:
        """Return the order, and the arguments of a `copy` for each file."""
        folders = [Path(self.order.cache, store.name_in_cache(file)).parent for file in self.files]
        files = [
            {"src": str(file), "dest": f"{to}/", "name": file.name}
            for file, to in zip(self.files, folders, strict=True)
        ]
        return {"order": self.order._asdict(), "files": files}


@dataclass(frozen=True)
class Installations:
    lock: Lock
    """The versions that all hosts get."""
    own: OwnPackages
    by_host: dict[str, Installation]

    def keep(self, folder: Path) -> None:
        keep_locks(self.lock, (each.lock for each in self.by_host.values()), self.own.files, folder)


def plan_installations(resolver: Resolver, hosts: Mapping[str, HostFacts]) -> Installations:
    if ready := prepared_environment(resolver.app.folder):
        order, lock = EnvironmentOrder(**ready.order), ready.whole_lock
        built = OwnPackages([Path(order.cache, each) for each in order.own], ready.app_is_compiled)
        return Installations(lock, built, dict.fromkeys(hosts, Installation(order, [], lock)))
    tools.keep_own_uv()
    shared = _shared_lock(resolver, list(hosts.values()))
    own = build_own_packages(resolver, shared)
    planned: dict[str, Installation] = {}
    # Most hosts are alike.
    for name, facts in hosts.items():
        if (key := repr(facts)) not in planned:
            planned[key] = installation_of(
                _lock_for(resolver, shared, name, facts),
                own,
                facts,
                resolver.uv,
                resolver.progress,
                resolver.with_login,
            )
    return Installations(shared, own, {name: planned[repr(facts)] for name, facts in hosts.items()})


def _shared_lock(resolver: Resolver, hosts: list[HostFacts]) -> Lock:
    """Resolve for the oldest system and its own Python, with a simulation's versions where possible."""
    default = resolver.default_lock(System.here())
    oldest = min(hosts, key=lambda each: (each.system, sorted(each.pythons)))
    own = [default.python] if default.python in oldest.pythons else []
    for python in dict.fromkeys([*own, *oldest.pythons, default.python]):
        if lock := resolver.similar_lock(default, python, oldest.system, is_exact=False):
            return lock
    return resolver.default_lock(oldest.system)


def _lock_for(resolver: Resolver, shared: Lock, name: str, facts: HostFacts) -> Lock:
    # Wheels for an older glibc run on a newer one.
    system = shared.system if facts.system.machine == shared.system.machine else facts.system
    own = sorted(facts.pythons, key=lambda each: each != shared.python)
    for python in dict.fromkeys([*own, shared.python]):
        if lock := resolver.similar_lock(shared, python, system, is_exact=True):
            return lock
    try:
        return resolver.lock(shared.python, system, shared, is_exact=True)
    except UvFailed as error:
        message = (
            f"{name} ({system.machine}) cannot have the versions that the other hosts get:\n{error.message}"
        )
        raise E2cflError(message, "pin versions that exist for both kinds of machine") from None


def environment_name(lock: Lock) -> str:
    return digest([[each.filename, each.sha256 or each.url] for each in lock.downloads])


def installation_of(
    lock: Lock,
    own: OwnPackages,
    facts: HostFacts,
    installer: Uv,
    progress: Progress,
    with_login: Callable[[str], str],
) -> Installation:
    files = list(own.files)
    name = environment_name(lock)

    def sent(file: Path) -> str:
        files.append(file)
        return store.name_in_cache(file)

    def provide(download: Download) -> Download:
        url = with_login(download.url)
        # A host gets the file, and never the password.
        if (facts.reaches(download) and url == download.url) or f"{lock.python} {name}" in facts.environments:
            return download
        progress.waiting(f"fetching {download.filename} for hosts that cannot")
        file = store.fetch(download, installer, url)
        return replace(
            download, url=STORE_URL + quote(sent(file)), sha256=download.sha256 if download.is_wheel else None
        )

    python = {"path": facts.pythons.get(lock.python), "archive": None}
    if not python["path"]:
        progress.waiting(f"downloading Python {lock.python}")
        prefix = f"{facts.cache}/pythons/python-{lock.python}-{lock.system}"
        archive = sent(tools.python_archive(lock.python, lock.system, prefix))
        python = {"path": f"{prefix}/bin/python{lock.python}", "archive": archive}
    uv: dict[str, str | None] = {"path": tools.uv_path(lock.system.machine)}
    if uv["path"] not in facts.stored:
        source = _uv_source(installer, facts)
        uv |= (
            {"wheel": sent(source)}
            if isinstance(source, Path)
            else {"wheel": source.url, "sha256": source.sha256}
        )
    downloads = in_parallel(provide, lock.downloads, _DOWNLOADS_AT_ONCE)
    flower = f"Flower {lock.flower} and " if lock.flower else ""
    order = EnvironmentOrder(
        cache=facts.cache,
        uv=uv,
        python=python,
        name=name,
        summary=f"{flower}{counted(len(downloads) - bool(flower), 'package')}, for Python {lock.python}",
        lock=lock_text([each.entry() for each in downloads], lock.python),
        own=[store.name_in_cache(file) for file in own.files],
    )
    lacking = [file for file in sorted(files) if store.name_in_cache(file) not in facts.stored]
    return Installation(order, lacking, lock)


def _uv_source(uv: Uv, facts: HostFacts) -> Download | Path:
    """Have the host download uv if it can, which spares the controller's connection."""
    if not tools.is_like_controller(facts.system.machine):
        download = tools.uv_download(facts.system, replace(uv, wheels=None))
        return download if facts.reaches(download) else store.fetch(download, uv)
    if facts.origins and not uv.index_options:
        with suppress(UvFailed):
            if facts.reaches(download := tools.uv_download(facts.system, uv)):
                return download
    return tools.own_uv_as_wheel()
