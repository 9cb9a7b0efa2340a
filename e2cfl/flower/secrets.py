"""What of an app may leave this machine, and the secrets that it has asked to be given."""

import io
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from fnmatch import fnmatch
from pathlib import Path

from dotenv import dotenv_values
from dotenv.parser import Binding, parse_stream

from e2cfl.deployment.state import State
from e2cfl.errors import E2cflError, listing
from e2cfl.flower.app import App
from e2cfl.flower.entry import app_of
from e2cfl.flower.environment.projects import local_sources
from e2cfl.progress import Progress
from e2cfl.runtime.common.app.contents import files_in
from e2cfl.scenario.load import Scenario
from e2cfl.system import masking
from e2cfl.system.credentials import files_with_credentials, is_source
from e2cfl.system.files import write_atomically

_SENT = "sent-secrets.json"
_HOW = "To give the app a secret, name its variable under `secrets` in [tool.e2cfl] of pyproject.toml"


def secrets_of(app: App) -> dict[str, str]:
    """Return those of the app's `secrets` that are set, here or in its own .env."""
    file = app.folder / ".env"
    in_file = dotenv_values(file, encoding="utf-8-sig") if app.secrets and file.is_file() else {}
    found = {name: value for name in app.secrets if (value := os.environ.get(name) or in_file.get(name))}
    masking.remember(pair for pair in found.items() if masking.could_be_secret(pair[1]))
    return found


def remember_secrets(
    scenario: Scenario | None, artifacts_dir: Path, apps: Sequence[App] | None = None
) -> None:
    """Find those in the files and the settings, so that they are masked from now on."""
    sections = [each.section.flower for each in scenario.entries if each.section.flower] if scenario else []
    if apps is None:
        with suppress(E2cflError):
            apps = [app_of(each, artifacts_dir) for each in sections]
    folders = {artifacts_dir, *([scenario.folder] if scenario else [])}
    # A dependency's mistakes are told when it is resolved.
    with suppress(E2cflError):
        folders |= {each for app in apps or () for each in local_sources(app.folder)}
    for folder in folders:
        files_with_credentials(folder, files_in(folder))
    for settings in (*(app.defaults for app in apps or ()), *(each.run_config for each in sections)):
        masking.remember_among(settings)
    for app in apps or ():
        secrets_of(app)


def note_sent_secrets(app: App, settings: object, state: State) -> None:
    """Keep those that hosts are given and may print, for a later command that fetches or shows their logs."""
    code = [file.read_text(errors="replace") for file in private_files(app) if file.suffix == ".py"]
    sent = json.dumps([secrets_of(app), app.defaults, settings, code], default=str)
    found = [pair for pair in masking.known_secrets() if json.dumps(pair[1])[1:-1] in sent]
    if kept := list(dict.fromkeys([*_sent_secrets(state), *found])):
        write_atomically(state.folder / _SENT, json.dumps(kept))


def remember_sent_secrets(state: State) -> None:
    masking.remember(_sent_secrets(state))


def _sent_secrets(state: State) -> list[tuple[str, str]]:
    with suppress(OSError, ValueError):
        return [(name, value) for name, value in json.loads((state.folder / _SENT).read_bytes())]
    return []


def private_files(app: App) -> set[Path]:
    found = files_with_credentials(app.folder, files_in(app.folder))
    names = {file: file.relative_to(app.folder).as_posix() for file in found}
    return {file for file in found if not any(fnmatch(names[file], each) for each in app.public_files)}


@contextmanager
def without_credentials(app: App, copy: Path, progress: Progress) -> Iterator[Path]:
    """Yield a folder with the files of the app's `copy` as other machines may have them."""
    private = {file.relative_to(app.folder) for file in private_files(app)}
    if unset := [name for name in app.secrets if name not in secrets_of(app)]:
        progress.warn(f"the app's secrets {listing(unset)} are not set, in the environment or in .e2c_env")
    # Masked code would be another program.
    if code := sorted(str(each) for each in private if each.suffix == ".py" and is_source(each)):
        progress.warn(f"{listing(code)} holds a credential, which goes to the hosts with that code. {_HOW}")
    if not (private := private - {*map(Path, code)}):
        yield copy
        return
    names = [f"{each}{_left_out_of(copy / each, app)}" for each in sorted(private)]
    progress.warn(
        f"the hosts do not get the credentials in {listing(names)}. {_HOW}; "
        "list a file under `public-files` there if the hosts must have it"
    )
    with tempfile.TemporaryDirectory(prefix="e2cfl-app-") as folder:
        for file in files_in(copy, with_empty_folders=True):
            (target := Path(folder, name := file.relative_to(copy))).parent.mkdir(parents=True, exist_ok=True)
            if name not in private:
                target.symlink_to(file)
            elif content := _harmless_part(file):
                target.write_bytes(content)
                shutil.copymode(file, target)
        yield Path(folder)


def _harmless_part(file: Path) -> bytes:
    if is_source(file):
        return masking.current_secrets().mask_bytes(file.read_bytes())
    # Its settings must reach the app, or a deployed run would differ from a simulated one.
    settings = [each for each in _variables_in(file) if _is_a_setting(each)]
    return "".join(f"{each.key}={_quoted(str(each.value))}\n" for each in settings).encode()


def _quoted(value: str) -> str:
    return value if re.fullmatch(r"[\w.,:/+-]*", value) else json.dumps(value, ensure_ascii=False)


def _left_out_of(file: Path, app: App) -> str:
    names = [str(each.key) for each in _variables_in(file) if not _is_a_setting(each)]
    lost = [name for name in names if name not in app.secrets]
    return f" ({' '.join(lost)})" if lost else ""


def _variables_in(file: Path) -> list[Binding]:
    if file.name != ".env":
        return []
    text = file.read_text("utf-8-sig", "replace")
    return [each for each in parse_stream(io.StringIO(text)) if each.key and each.value is not None]


def _is_a_setting(variable: Binding) -> bool:
    line = f"{variable.key}={variable.value}"
    return masking.without_url_secrets(masking.current_secrets().mask_result(line)) == line
