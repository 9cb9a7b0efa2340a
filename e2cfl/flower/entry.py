"""What a `flower` entry asks of its app, as far as it is known before there are hosts."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from e2cfl.errors import E2cflError
from e2cfl.flower.app import App, read_app
from e2cfl.flower.releases import OLDEST_DEPLOYED, check_not_too_old
from e2cfl.progress import Progress
from e2cfl.runtime.common.app.run_config import flattened
from e2cfl.scenario.document import Where
from e2cfl.scenario.flower import FlowerSection
from e2cfl.scenario.problems import Problem, short_path
from e2cfl.scenario.workflow import Entry
from e2cfl.system.relocation import located

if TYPE_CHECKING:
    from e2cfl.flower.environment.resolver import Resolver

# A proxy is left out: that of the hosts may be out of the controller's reach.
_INDEX_SETTING = re.compile(
    r"PIP_(EXTRA_)?INDEX_URL|PIP_TRUSTED_HOST|UV_\w*INDEX\w*|UV_TORCH_BACKEND|UV_EXCLUDE_NEWER"
)


def app_of(settings: FlowerSection, artifacts_dir: Path) -> App:
    return read_app(located(artifacts_dir, settings.app))


def wheel_folder(settings: FlowerSection, artifacts_dir: Path) -> Path | None:
    if settings.wheels is None:
        return None
    folder = located(artifacts_dir, settings.wheels)
    if not any(folder.glob("*.whl")):
        raise E2cflError(f"{short_path(folder)} holds no wheel", "fill it with `pip wheel --wheel-dir`")
    return folder.resolve()


def app_problems(
    flower: FlowerSection, where: Where, artifacts_dir: Path, is_deploying: bool
) -> Iterator[Problem]:
    try:
        wheel_folder(flower, artifacts_dir)
    except E2cflError as error:
        report = (where / "wheels").error if is_deploying else (where / "wheels").warning
        yield report("missing-path", error.message, error.hint)
    for key in ("wheels", "flwr"):
        if getattr(flower, key) and flower.python:
            message = f"'{key}' has no effect with `python`, as nothing is installed"
            yield (where / key).warning("unused-key", message, "keep one of the two", of_key=True)
    try:
        app = app_of(flower, artifacts_dir)
    except E2cflError as error:
        yield (where / "app").error("bad-app", error.message, error.hint)
        return
    for key, value in flower.run_config.items():
        for name, each in flattened({key: value}).items():
            # A template's value is known only at launch.
            is_template = "{{" in str(each) or "{%" in str(each)
            try:
                app.typed({name: app.defaults.get(name) if is_template else each})
            except E2cflError as error:
                is_known = name in app.defaults
                code, hint = "bad-value" if is_known else "unknown-key", error.hint or "correct it"
                yield (where / "run_config" / key).error(code, error.message, hint, of_key=not is_known)
    try:
        if not flower.python:
            check_not_too_old(app, flower.flwr, OLDEST_DEPLOYED)
    except E2cflError as error:
        place = where / "flwr" if flower.flwr else where
        yield place.error("flower-version", error.message, error.hint, of_key=not flower.flwr)


def literal_environment(entry: Entry) -> dict[str, str]:
    """Return the variables of the entry's `environment` that are no templates."""
    written = entry.play_keywords.get("environment")
    values = {str(name): str(value) for name, value in written.items()} if isinstance(written, dict) else {}
    return {name: value for name, value in values.items() if "{{" not in value}


def hides_gpus(entry: Entry) -> bool:
    """Tell whether the entry trains on the CPU on purpose."""
    return literal_environment(entry).get("CUDA_VISIBLE_DEVICES") in ("", "-1")


def resolver_of(entry: Entry, artifacts_dir: Path, progress: Progress) -> "Resolver":
    # `validate` uses this module, and resolves nothing.
    from e2cfl.flower.environment.resolver import Resolver
    from e2cfl.flower.environment.uv import Uv

    settings = entry.section.flower
    assert settings
    indexes = {
        name: value for name, value in literal_environment(entry).items() if _INDEX_SETTING.fullmatch(name)
    }
    uv = Uv(indexes, wheel_folder(settings, artifacts_dir))
    return Resolver(app_of(settings, artifacts_dir), progress, settings.flwr, uv=uv)
