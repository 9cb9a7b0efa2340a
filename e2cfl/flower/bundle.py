"""One archive for every host: the runtime, a copy of the app, and the deployment's certificate.

The same files give the same bytes, so that a host can tell when nothing has changed.
"""

import io
import json
import os
import secrets
import tarfile
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from e2cfl.flower.app import App
from e2cfl.flower.certificates import Authority
from e2cfl.flower.federation import Federation
from e2cfl.flower.runtime_files import RUNTIME
from e2cfl.runtime.common.app.code import AppCode
from e2cfl.runtime.common.app.contents import SECRETS, files_in
from e2cfl.runtime.common.files import FORMAT
from e2cfl.system.files import digest, file_digest, private_folder, write_atomically


def describe_app(app: App, code: AppCode, contents: object) -> dict[str, Any]:
    """Return the runtime's app.json. A run is attached to only while its `contents` are the same."""
    return {
        "format": FORMAT,
        "name": app.name,
        "defaults": app.defaults,
        "code": asdict(code),
        "digest": digest(contents),
    }


def write_bundle(
    federation: Federation,
    app: App,
    code: AppCode,
    environment: object,
    variables: dict[str, str],
    is_withheld: Callable[[Path], bool],
) -> None:
    authority = Authority(private_folder(federation.site.private_folder) / "authority.pem")
    authority.issue(federation.certificate, federation.address)
    # The hosts get those wheels apart, and only the ones that they need.
    wheels = federation.settings.wheels
    sources = {
        f"app/{file.relative_to(app.folder)}": file
        for file in files_in(app.folder, with_empty_folders=True)
        if not (wheels and file.suffix == ".whl") and not is_withheld(file.relative_to(app.folder))
    }
    contents = [{name: file_digest(file) for name, file in sources.items() if file.is_file()}, environment]
    description = describe_app(app, replace(code, folder="app"), contents)
    files = {f"e2cfl_runtime/{file.relative_to(RUNTIME)}": file for file in files_in(RUNTIME)} | sources
    if federation.site.has_other_users:
        files["tunnel.key"] = key = federation.site.private_folder / "tunnel.key"
        if not key.exists():
            write_atomically(key, secrets.token_hex(32))
    federation.archive.touch(0o600)
    with tarfile.open(federation.archive, "w") as archive:
        for name, data in {
            "app.json": json.dumps(description).encode(),
            "ca.crt": authority.public_text,
            SECRETS: json.dumps({"format": FORMAT, "variables": variables}).encode(),
        }.items():
            archive.addfile(_header(name, len(data), False), io.BytesIO(data))
        for name, file in files.items():
            if file.is_dir():
                archive.addfile(_header(name, 0, True, tarfile.DIRTYPE))
                continue
            with file.open("rb") as stream:
                archive.addfile(_header(name, file.stat().st_size, os.access(file, os.X_OK)), stream)


def _header(name: str, size: int, is_executable: bool, kind: bytes = tarfile.REGTYPE) -> tarfile.TarInfo:
    header = tarfile.TarInfo(name)
    header.size, header.mode, header.mtime, header.type = size, 0o755 if is_executable else 0o644, 10**9, kind
    return header
