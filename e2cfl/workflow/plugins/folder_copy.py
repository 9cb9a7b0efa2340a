"""`copy` of a folder in two steps: ask what differs, then send that as an archive.

Stock Ansible runs two modules for each file. Whatever this cannot do exactly as they would goes to them.
"""

import io
import os
import stat
import time
import zipfile
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Any

from ansible.errors import AnsibleError
from ansible.module_utils.parsing.convert_bool import boolean
from ansible.parsing import vault
from ansible.plugins.action import ActionBase
from ansible.plugins.action.copy import _walk_dirs
from ansible.utils import hashing

_MODULE = "ansible.legacy.e2cfl_folder"
_ATTRIBUTES = ("owner", "group", "directory_mode")
_ARGUMENTS = {"src", "dest", "mode", "force", "local_follow", "decrypt", *_ATTRIBUTES}
# Each host's archive is a file on the controller, and a larger file gains nothing from being in one.
_LARGEST_FILE_BYTES, _ARCHIVE_BYTES = 8 * 2**20, 32 * 2**20
# A file that is rewritten within a tick of the file system's clock may keep its times.
_SETTLED_SECONDS = 2

Result = dict[str, Any]


class _Stop(Exception):
    """A failed step, with its result."""


class FolderCopy(ActionBase):
    def run(self, tmp: None = None, task_vars: dict[str, Any] | None = None) -> Result:
        self._variables = task_vars or {}
        try:
            found = self._find_folder()
            result = found and self._copy_folder(*found)
        except _Stop as stop:
            result = stop.args[0]
        finally:
            self._remove_tmp_path(self._connection._shell.tmpdir)
        final: Result = self._ensure_invocation(result) if result else super().run(tmp, task_vars)
        return final

    def _flag(self, name: str) -> bool:
        return bool(boolean(self._task.args.get(name, True), strict=False))

    def _find_folder(self) -> tuple[str, dict[str, Any]] | None:
        task, written = self._task, self._task.args.get("src")
        is_plain = task.args.keys() <= _ARGUMENTS and not (task.check_mode or task.diff or task.async_val)
        if not (
            is_plain and all(isinstance(each, str) and each for each in (written, task.args.get("dest")))
        ):
            return None
        try:
            source = self._find_needle("files", written).rstrip("/") + "/" * written.endswith("/")
        except AnsibleError:
            return None
        if not Path(source).is_dir() or Path(source).is_symlink():
            return None
        tree = _walk_dirs(source, local_follow=self._flag("local_follow"))
        # Stock expands variables in names, and gives a lone file's details as the result.
        has_plain_names = all(
            name.isprintable() and "$" not in name for kind in tree.values() for _, name in kind
        )
        is_readable = all(os.path.isfile(path) and os.access(path, os.R_OK) for path, _ in tree["files"])
        return (source, tree) if len(tree["files"]) > 1 and has_plain_names and is_readable else None

    def _copy_folder(self, source: str, tree: dict[str, Any]) -> Result | None:
        ActionBase.run(self, None, self._variables)
        dest = self._remote_expand_user(self._task.args["dest"].removesuffix("/") + "/")
        small, large = {}, []
        decrypts = self._flag("decrypt")
        for path, name in tree["files"]:
            if os.path.getsize(path) > _LARGEST_FILE_BYTES:
                large.append((path, name))
            else:
                small[name] = self._loader.get_real_file(path) if decrypts and _is_encrypted(path) else path
        files = {name: [checksum(path), self._mode_of(path)] for name, path in small.items()}
        folders = [name for _, name in tree["directories"]]
        common = {key: self._task.args.get(key) for key in _ATTRIBUTES} | {"dest": dest}
        survey = self._step(
            _MODULE, common | {"files": files, "folders": folders, "force": self._flag("force")}
        )
        if survey["irregular"]:
            return None
        self._display.v(f"e2cfl: {dest}: {len(survey['wanted'])} of {len(files)} files to send")
        results = [survey]
        for names in _batches(survey["wanted"], small):
            order = {
                "files": {name: files[name] for name in names},
                "archive": self._send(names, small, files),
            }
            results.append(self._step(_MODULE, common | order))
        for path, name in large:
            self._remote_folder()
            results.append(
                _checked(self._copy_file(path, name, None, None, dest, self._variables, False) or {})
            )
        results += [self._link(target, dest + name, bool(folders)) for target, name in tree["symlinks"]]
        return {"dest": dest, "src": source, "changed": any(each.get("changed") for each in results)}

    def _mode_of(self, path: str) -> object:
        mode = self._task.args.get("mode")
        return f"0{stat.S_IMODE(os.stat(path).st_mode):03o}" if mode == "preserve" else mode

    def _remote_folder(self) -> str:
        return str(self._connection._shell.tmpdir or self._make_tmp_path())

    def _send(self, names: list[str], paths: dict[str, str], files: dict[str, list[Any]]) -> str:
        folder = self._remote_folder()
        remote: str = self._connection._shell.join_path(folder, "files.zip")
        self._transfer_data(remote, _archive(tuple((name, paths[name], files[name][0]) for name in names)))
        self._fixup_perms2((folder, remote))
        return remote

    def _link(self, target: str, path: str, has_folders: bool) -> Result:
        arguments = {
            key: value for key, value in self._task.args.items() if key in ("owner", "group", "mode")
        }
        if arguments.get("mode") == "preserve":
            del arguments["mode"]
        arguments |= {"path": path, "src": target, "state": "link", "force": True, "follow": not has_folders}
        return self._step("ansible.legacy.file", arguments)

    def _step(self, module: str, arguments: dict[str, Any]) -> Result:
        return _checked(self._execute_module(module, arguments, task_vars=self._variables))


def _is_encrypted(path: str) -> bool:
    with open(path, "rb", buffering=0) as file:
        return bool(vault.is_encrypted(file.read(len(vault.b_HEADER))))


def checksum(path: str) -> Any:
    """Ansible's checksum, taken once for all hosts."""
    status = os.stat(path) if os.path.isfile(path) else None
    if not status or time.time() - status.st_ctime < _SETTLED_SECONDS:
        return hashing.checksum(path)
    return _checksum_of(path, status.st_ino, status.st_ctime_ns)


@lru_cache(100_000)
def _checksum_of(path: str, *_version: int) -> Any:
    return hashing.checksum(path)


@lru_cache(1)
def _archive(members: tuple[tuple[str, str, str], ...]) -> bytes:
    """Pack files, given by name, path and checksum. Most hosts want the same ones."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, path, _ in members:
            archive.writestr(zipfile.ZipInfo(name), Path(path).read_bytes())
    return packed.getvalue()


def _checked(result: Result) -> Result:
    if result.get("failed"):
        raise _Stop(result)
    return result


def _batches(names: list[str], paths: dict[str, str]) -> Iterator[list[str]]:
    batch: list[str] = []
    size = 0
    for name in names:
        batch.append(name)
        size += os.path.getsize(paths[name])
        if size > _ARCHIVE_BYTES or name == names[-1]:
            yield batch
            batch, size = [], 0
