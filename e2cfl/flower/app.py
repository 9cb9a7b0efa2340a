"""A Flower app, as its pyproject.toml describes it. Simulations and deployments refuse the same apps here."""

import json
import re
import tomllib
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from e2cfl.errors import E2cflError, suggest
from e2cfl.runtime.common.app.code import AppCode
from e2cfl.runtime.common.app.run_config import flattened, typed_like
from e2cfl.runtime.common.errors import RunError
from e2cfl.scenario.problems import short_path
from e2cfl.system.files import Withheld

_REFERENCE = re.compile(r"[\w.-]+:[\w.]+")
_SOURCE_FOLDERS = (".", "src")


@dataclass(frozen=True)
class App:
    folder: Path
    name: str
    flower: Requirement
    """As the app wrote it, or plain `flwr` if only a build can tell."""
    python: SpecifierSet
    defaults: dict[str, Any]
    serverapp: str
    clientapp: str
    preload: str | None
    clients: int | None
    """How many its own simulation has."""
    secrets: tuple[str, ...] = ()
    """The variables that it must be given, wherever it runs."""
    public_files: tuple[str, ...] = ()
    """Patterns of files that only look as if they held credentials."""
    withheld: Withheld = field(default_factory=Withheld)
    """The clients' own data, on its way to hosts."""

    def withholds(self, path: Path) -> bool:
        return self.folder / path in self.withheld

    @property
    def sources(self) -> dict[Path, str]:
        """The packages and modules that hold its components, each with its import root."""
        modules = [each.partition(":")[0] for each in (self.serverapp, self.clientapp)]
        return {
            self.folder / root / file.relative_to(self.folder / root).parts[0]: root
            for module in modules
            for root in _SOURCE_FOLDERS
            if (file := _file_of(self.folder / root, module))
        }

    def code(self, flower_hint: str = "", is_compiled: bool = False) -> AppCode:
        """Describe it for the runtime. An app with compiled modules is imported from its installed copy."""
        roots = [] if is_compiled else list(dict.fromkeys([*self.sources.values(), "."]))
        return AppCode(
            str(self.folder), self.serverapp, self.clientapp, roots, flower_hint, list(self.secrets)
        )

    def typed(self, overrides: dict[str, Any]) -> dict[str, Any]:
        """Give each value the type of its default."""
        for key in flattened(overrides):
            if key not in self.defaults:
                raise E2cflError(f"the app has no setting '{key}'", suggest(key, self.defaults, "It has"))
        try:
            return typed_like(self.defaults, overrides)
        except RunError as error:
            raise E2cflError(str(error).removeprefix("run_config: ")) from None


def read_toml(file: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise E2cflError(f"{short_path(file)} is not UTF-8 text", "save it as UTF-8") from None
    except ValueError as error:
        raise E2cflError(f"{short_path(file)} is wrong: {error}", "correct it") from None


def lookup(table: Any, path: str) -> Any:
    """Return the value at a path such as `tool.uv.sources`, or None."""
    for name in path.split("."):
        table = table.get(name) if isinstance(table, dict) else None
    return table


def read_app(folder: Path) -> App:
    file = folder / "pyproject.toml"
    try:
        data = read_toml(file)
        project, settings = data["project"], data["tool"]["flwr"]["app"].get("config", {})
        # Hatch fills in what stands in braces.
        written = [Requirement(each) for each in project.get("dependencies", []) if "{" not in each]
        python = SpecifierSet(project.get("requires-python", ""))
        defaults = json.loads(json.dumps(flattened(settings), default=str))
    except OSError as error:
        raise E2cflError(
            f"cannot read {short_path(file)}: {error.strerror}", "name the folder of a Flower app"
        ) from None
    except KeyError:
        hint = "it needs [project] and [tool.flwr.app], as `flwr new` writes them"
        raise E2cflError(f"{short_path(file)} describes no Flower app", hint) from None
    except (ValueError, TypeError, AttributeError) as error:
        raise E2cflError(f"{short_path(file)} is wrong: {str(error).splitlines()[0]}", "correct it") from None
    own, known = lookup(data, "tool.e2cfl"), ("simulate", "secrets", "public-files")
    for key in own if isinstance(own, dict) else ():
        if key not in known:
            raise E2cflError(
                f"{short_path(file)}: [tool.e2cfl] has no `{key}`", suggest(key, known, "It has")
            )
    has_preload = lookup(data, "tool.e2cfl.simulate") is not None
    return App(
        folder=folder.resolve(),
        name=str(project.get("name", "app")),
        flower=next((each for each in written if each.name.lower() == "flwr"), Requirement("flwr")),
        python=python,
        defaults=defaults,
        serverapp=_reference(file, data, "tool.flwr.app.components", "serverapp"),
        clientapp=_reference(file, data, "tool.flwr.app.components", "clientapp"),
        preload=_reference(file, data, "tool.e2cfl.simulate", "preload") if has_preload else None,
        clients=_simulated_clients(lookup(data, "tool.flwr.federations")),
        secrets=_names(file, data, "secrets", r"[A-Za-z_]\w*", "HF_TOKEN"),
        public_files=_names(file, data, "public-files", r".+", "certificates/*.key"),
    )


def _names(file: Path, data: dict[str, Any], key: str, pattern: str, example: str) -> tuple[str, ...]:
    names = lookup(data, f"tool.e2cfl.{key}") or []
    if not isinstance(names, list) or not all(re.fullmatch(pattern, str(each)) for each in names):
        # The value is not shown, since it may be the secret itself.
        raise E2cflError(
            f"{short_path(file)}: `{key}` in [tool.e2cfl] is wrong", f'write it like {key} = ["{example}"]'
        )
    return tuple(map(str, names))


def _reference(file: Path, data: dict[str, Any], table: str, key: str) -> str:
    value = lookup(data, f"{table}.{key}")
    if not isinstance(value, str) or not _REFERENCE.fullmatch(value):
        found = "is missing" if value is None else f"is {value!r}"
        message = f"{short_path(file)}: `{key}` in [{table}] {found}"
        raise E2cflError(message, f'write it like {key} = "package.module:name"')
    module = value.partition(":")[0]
    package, _, name = module.rpartition(".")
    for root in (file.parent / each for each in _SOURCE_FOLDERS):
        holder = root.joinpath(*package.split("."))
        # A build may compile the module from another kind of file.
        if (
            package
            and (holder / "__init__.py").is_file()
            and not [*holder.glob(name), *holder.glob(f"{name}.*")]
        ):
            others = [each.stem for each in sorted(holder.glob("[!_]*.py"))]
            message = f"{short_path(file)}: `{key}` names the module {module}, which does not exist"
            raise E2cflError(message, suggest(name, others, f"{package} has"))
    return value


def _file_of(root: Path, module: str) -> Path | None:
    place = root.joinpath(*module.split("."))
    return next((each for each in (place / "__init__.py", Path(f"{place}.py")) if each.is_file()), None)


def _simulated_clients(federations: Any) -> int | None:
    if not isinstance(federations, dict):
        return None
    counts = {name: lookup(each, "options.num-supernodes") for name, each in federations.items()}
    counts = {name: count for name, count in counts.items() if type(count) is int}
    only = next(iter(counts.values())) if len(set(counts.values())) == 1 else None
    return counts.get(str(federations.get("default")), only)
