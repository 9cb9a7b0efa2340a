"""What Ansible would find, told from its files: importing it takes longer than all the checks."""

import os
import re
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path

import yaml

from e2cfl.scenario.text import text_of

_OWN = ("ansible.builtin.", "ansible.legacy.")
_ROUTE = re.compile(r"^    (\w+):\n(?: +#.*\n)*      redirect: (\S+)", re.MULTILINE)


@dataclass(frozen=True)
class Module:
    files: tuple[Path, ...] = ()
    """The module's source and its action plugin's."""
    absent_collection: str | None = None
    """The collection that should hold it, if that is not installed here."""


class Modules:
    def __init__(self, scenario_dir: Path) -> None:
        self._scenario_dir = scenario_dir
        self._settings = _settings()
        self._found: dict[str, Module | None] = {}

    def find(self, name: str) -> Module | None:
        if name not in self._found:
            # Set first, so that a circle of redirections ends.
            self._found[name] = None
            if re.fullmatch(r"[\w.-]{1,200}", name):
                short = short_name(name)
                self._found[name] = (
                    self._in_collection(short) if short.count(".") >= 2 else self._plain(short)
                )
        return self._found[name]

    def names_like(self, name: str) -> list[str]:
        collection = ".".join(name.split(".")[:2])
        if name.count(".") < 2:
            return [*_builtin(), *self._library, "synchronize"]
        if folder := self._collection(collection):
            stems = [file.stem for file in folder.glob("plugins/modules/[!_]*.py")]
            return [
                f"{collection}.{stem}"
                for stem in sorted(stems, key=lambda stem: stem[0] != name.split(".")[2][:1])
            ]
        return [f"ansible.builtin.{each}" for each in _builtin()]

    def knows(self, kind: str, name: str) -> bool:
        """Tell whether Ansible may have a `filter` or a `test` of that name."""
        if "." in name or name in _quoted_words(kind) or name in _routes(kind):
            return True
        own = [self._scenario_dir / "roles", self._scenario_dir / f"{kind}_plugins"]
        return any(path.exists() for path in own + self._paths(f"{kind}_plugins", f"plugins/{kind}"))

    def _plain(self, name: str) -> Module | None:
        if name in self._library:
            return Module((self._library[name],))
        if name in _builtin():
            return Module((_builtin()[name], _ansible() / "plugins" / "action" / f"{name}.py"))
        target = _routes("modules").get(name) or _routes("action").get(name)
        return self.find(target) if target else None

    def _in_collection(self, name: str) -> Module | None:
        namespace, collection, *parts = name.split(".")
        folder = self._collection(f"{namespace}.{collection}")
        if folder is None:
            return Module(absent_collection=f"{namespace}.{collection}")
        for kind in ("modules", "action"):
            if any(folder.glob(f"plugins/{kind}/{'/'.join(filter(None, parts)) or '_'}.*")):
                return Module(
                    tuple(folder / f"plugins/{each}/{'/'.join(parts)}.py" for each in ("modules", "action"))
                )
        with suppress(yaml.YAMLError, LookupError, TypeError):
            routing = yaml.load(text_of(folder / "meta" / "runtime.yml"), yaml.CSafeLoader)["plugin_routing"]
            return self.find(routing["modules"][".".join(parts)]["redirect"])
        return None

    def _collection(self, name: str) -> Path | None:
        folders = (root.joinpath(*name.split(".")) for root in self._collection_roots)
        return next((folder for folder in folders if os.path.isdir(folder / "plugins")), None)  # noqa: PTH112

    @cached_property
    def _collection_roots(self) -> list[Path]:
        roots = [self._scenario_dir / "collections", *self._paths("collections_path", "collections")]
        roots += [*self._paths("collections_paths", "collections"), *map(Path, sys.path)]
        return [
            root if root.name == "ansible_collections" else root / "ansible_collections" for root in roots
        ]

    @cached_property
    def _library(self) -> dict[str, Path]:
        folders = [
            *self._paths("action_plugins", "plugins/action"),
            *self._paths("library", "plugins/modules"),
        ]
        folders += [self._scenario_dir / "action_plugins", self._scenario_dir / "library"]
        folders += self._scenario_dir.glob("roles/*/library")
        return {file.stem: file for folder in folders for file in folder.rglob("[!_.]*") if file.is_file()}

    def _paths(self, setting: str, default: str) -> list[Path]:
        written = os.environ.get(f"ANSIBLE_{setting.upper()}") or self._settings.get(setting, "")
        paths = written.split(":") if written else [f"~/.ansible/{default}", f"/usr/share/ansible/{default}"]
        return [Path(os.path.expanduser(path)) for path in paths if path]  # noqa: PTH111


def short_name(module: str) -> str:
    return module.removeprefix(_OWN[0]).removeprefix(_OWN[1])


@cache
def shared_options() -> str:
    """The documentation of `mode`, `owner` and the like, which many modules take."""
    return text_of(_ansible() / "plugins" / "doc_fragments" / "files.py")


def is_builtin(module: Module) -> bool:
    return bool(module.files) and module.files[0].is_relative_to(_ansible())


def _settings() -> dict[str, str]:
    """The `defaults` of the ansible.cfg that Ansible would read."""
    files = (
        os.environ.get("ANSIBLE_CONFIG", ""),
        "ansible.cfg",
        "~/.ansible.cfg",
        "/etc/ansible/ansible.cfg",
    )
    for file in filter(os.path.isfile, map(os.path.expanduser, files)):
        import configparser

        config = configparser.RawConfigParser(strict=False)
        with suppress(configparser.Error, KeyError):
            config.read_string(text_of(Path(file)))
            return dict(config["defaults"])
    return {}


@cache
def _ansible() -> Path:
    spec = find_spec("ansible")
    assert spec and spec.submodule_search_locations, "ansible-core is a dependency"
    return Path(next(iter(spec.submodule_search_locations)))


@cache
def _builtin() -> dict[str, Path]:
    return {file.stem: file for file in sorted(_ansible().glob("modules/[!_]*.py"))}


@cache
def _routes(kind: str) -> dict[str, str]:
    """Names that moved to collections. Parsing the table as YAML would take a tenth of a second."""
    table = text_of(_ansible() / "config" / "ansible_builtin_runtime.yml")
    section = re.split(r"\n {0,2}\w", table.partition(f"\n  {kind}:\n")[2], maxsplit=1)[0]
    return dict(_ROUTE.findall(section))


@cache
def _quoted_words(kind: str) -> set[str]:
    """The plugins list what they offer as the keys of a dictionary."""
    files = _ansible().glob(f"plugins/{kind}/*.py")
    return {word for file in files for word in re.findall(r"""['"](\w+)['"]:""", text_of(file))}
