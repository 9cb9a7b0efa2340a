"""The host's side of a folder's `copy`. It runs under Python 3.7 or later, with Ansible's own file calls.

Without `archive`, it makes the folders, mends the attributes of the files that match, and lists the others.
"""

from __future__ import annotations

import os
import zipfile
from pathlib import Path
from typing import Any

from ansible.module_utils.basic import AnsibleModule


class Copy:
    def __init__(self, module: Any) -> None:
        self._module, self._dest = module, Path(module.params["dest"])
        self._files: dict[str, list[Any]] = module.params["files"]
        self.changed = False

    def is_irregular(self) -> bool:
        """Tell whether something is in the way, or may not be touched. Stock `copy` handles those cases."""
        files = [self._dest / name for name in self._files]
        folders = {self._dest, *(self._dest / name for name in self._module.params["folders"])}
        folders |= {file.parent for file in files}
        return any(map(_obstructs_folder, folders)) or any(map(_obstructs_file, files))

    def survey(self) -> list[str]:
        wanted, force = [], self._module.params["force"]
        for name, (checksum, mode) in self._files.items():
            file = self._dest / name
            self._make_parents(file)
            if not file.exists() or (force and self._module.sha1(str(file)) != checksum):
                wanted.append(name)
            elif force:
                self._set_attributes(file, mode)
        for name in self._module.params["folders"]:
            for folder in _missing(self._dest / name) or [self._dest / name]:
                self.changed |= not folder.exists()
                folder.mkdir(exist_ok=True)
                self._set_attributes(folder, self._module.params["directory_mode"])
        return wanted

    def unpack(self) -> None:
        staged = Path(self._module.tmpdir, "staged")
        with zipfile.ZipFile(self._module.params["archive"]) as archive:
            for name, (_, mode) in self._files.items():
                staged.write_bytes(archive.read(name))
                self._module.atomic_move(str(staged), str(self._dest / name))
                self._set_attributes(self._dest / name, mode)
                self.changed = True

    def _make_parents(self, file: Path) -> None:
        missing = _missing(file.parent)
        for folder in missing:
            folder.mkdir()
            self.changed = True
        for folder in missing:
            self._set_attributes(folder, self._module.params["directory_mode"])

    def _set_attributes(self, path: Path, mode: object) -> None:
        if mode is self._module.params["owner"] is self._module.params["group"] is None:
            return
        wanted = self._module.load_file_common_arguments(
            {**self._module.params, "mode": mode}, path=str(path)
        )
        self.changed = self._module.set_fs_attributes_if_different(wanted, self.changed, expand=False)


def _missing(folder: Path) -> list[Path]:
    """List the missing folders, from the top down."""
    return [] if folder.exists() else [*_missing(folder.parent), folder]


def _obstructs_file(path: Path) -> bool:
    return path.is_symlink() or (path.exists() and not (path.is_file() and os.access(path, os.R_OK)))


def _obstructs_folder(path: Path) -> bool:
    if not os.path.lexists(path):
        return _obstructs_folder(path.parent)
    return path.is_symlink() or not (path.is_dir() and os.access(path, os.W_OK | os.X_OK))


def main() -> None:
    module = AnsibleModule(
        argument_spec={
            "dest": {"type": "path", "required": True},
            "files": {"type": "dict", "required": True},
            "folders": {"type": "list", "elements": "str", "default": []},
            "archive": {"type": "str"},
            "force": {"type": "bool"},
            "directory_mode": {"type": "raw"},
        },
        add_file_common_args=True,
    )
    copy = Copy(module)
    try:
        if module.params["archive"]:
            copy.unpack()
            module.exit_json(changed=copy.changed)
        irregular = copy.is_irregular()
        wanted = [] if irregular else copy.survey()
        module.exit_json(changed=copy.changed, irregular=irregular, wanted=wanted)
    except OSError as error:
        module.fail_json(msg=f"failed to copy to {module.params['dest']}: {error}", changed=copy.changed)


if __name__ == "__main__":
    main()
