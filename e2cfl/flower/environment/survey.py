"""Asks hosts what they have for an app's environment, before any of it is sent."""

import base64
import io
import json
import re
import shlex
import zipfile
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from e2cfl.flower.environment.installation import HostFacts, environment_name
from e2cfl.flower.environment.lock import System
from e2cfl.flower.environment.resolver import Resolver
from e2cfl.flower.runtime_files import RUNTIME

_MODULES = (
    "__init__",
    "common/__init__",
    "common/errors",
    "common/files",
    "common/installing/__init__",
    "common/installing/pip_settings",
    "common/installing/host_survey",
)
# The question is on a command line, so no other variable goes along: it might be a token.
_RELEVANT = re.compile(r"PATH|(PIP|UV|SSL)_\w+|(?i:\w+_proxy)")
# A host with no Python yet may get one from an earlier entry's `raw` task.
_SCRIPT = """\
command -v python3 >/dev/null || exec printf '{{"machine": "%s", "cache": "%s"}}\\n' "$(uname -m)" {cache}
program=$(mktemp) && trap 'rm -f "$program"' EXIT
printf %s {program} | base64 -d >"$program" || exit
PYTHONPATH=$program python3 -m e2cfl_runtime.common.installing.host_survey {question}
"""


class Survey:
    def __init__(self, resolver: Resolver, folder: str | None, environment: Mapping[str, str]) -> None:
        lock = resolver.default_lock(System.here())
        samples = {each.origin: each.url for each in lock.downloads}
        self._origins = {url: origin for origin, url in samples.items()}
        question = {
            "folder": folder,
            "environment": {name: value for name, value in environment.items() if _RELEVANT.fullmatch(name)},
            "pythons": resolver.pythons,
            "urls": [*self._origins],
            "enough": f"{lock.python} {environment_name(lock)}",
        }
        self._ask(question, folder)

    def _ask(self, question: dict[str, Any], folder: str | None) -> None:
        self.script = _SCRIPT.format(
            cache=shlex.quote(folder) if folder else '"/var/tmp/e2cfl-cache-$(id -u)"',
            program=_program(),
            question=shlex.quote(json.dumps(question)),
        )

    def read(self, printed: str) -> HostFacts:
        # A login script may print words of its own.
        answer: dict[str, Any] = json.loads(printed.splitlines()[-1])
        return HostFacts(
            answer["cache"],
            System.of(answer["machine"], answer.get("glibc")),
            answer.get("pythons", {}),
            {self._origins[url] for url in answer.get("reached", [])},
            set(answer.get("stored", [])),
            set(answer.get("environments", [])),
        )


class OfflineSurvey(Survey):
    """It takes the machine to reach no index, since the one that answers may not be the one that installs."""

    def __init__(self, folder: str | None, pythons: Sequence[str]) -> None:
        self._origins = {}
        self._ask({"folder": folder, "environment": {}, "pythons": pythons, "urls": [], "enough": ""}, folder)


@cache
def _program() -> str:
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for module in _MODULES:
            archive.writestr(f"e2cfl_runtime/{module}.py", Path(RUNTIME, f"{module}.py").read_bytes())
    return base64.b64encode(packed.getvalue()).decode()
