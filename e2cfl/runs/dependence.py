"""Which files a run's figures depend on.

Where reads can be seen, a file's content counts if the run has read it. Elsewhere it counts unless it is a
document that no code names. That a file is there or not counts if the code could look for it.
"""

import ast
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from fnmatch import fnmatch
from functools import cache
from pathlib import Path, PurePath
from typing import Any

from e2cfl.results.manifest import Input, Manifest
from e2cfl.runs.inputs import InputFile
from e2cfl.runs.snapshot import Snapshot
from e2cfl.scenario.study import is_study
from e2cfl.system.files import size_and_date

_DOCUMENT = re.compile(
    r".*\.(md|rst|org|tex|bib|ipynb|pdf|png|jpe?g|gif|svg|eps|html|docx|pptx|log|sw.)|.*~|\.(ds_store|gitignore)"
    r"|(nohup|slurm-.*)\.out|\.e2c_env|(.*[-_ ])?(notes?|todo|readme|license)([-_ ].*)?(\.txt)?"
)
_CODE = (".py", ".yaml", ".yml", ".j2", ".sh", ".json")


def inputs_of(files: Snapshot, settings: Mapping[str, Any], read: set[Path] | None) -> list[Input]:
    """Return the manifest's entries. Without `read`, take each file that the run may read as read."""
    if read is None:
        words = _words([each for each in files.inputs if not _is_document(each.file)], settings)
        read = {e.file for e in files.inputs if not _is_document(e.file) or _is_named(e.entry.path, words)}
    else:
        # A package of which nothing was read here may have been installed, and read there.
        packages = {each.file.parent for each in files.inputs if each.file.name == "__init__.py"}
        unread = {package for package in packages if package / "__init__.py" not in read}
        read = read | {files.folder / "pyproject.toml"}
        read |= {e.file for e in files.inputs if unread & {*e.file.parents} and not _is_document(e.file)}
    return [each.entry.model_copy(update={"is_read": each.file in read}) for each in files.inputs]


def changed_files(
    earlier: Manifest, files: Snapshot, settings: Mapping[str, Any]
) -> dict[str, list[str | None]]:
    """Return the old and the new hash of each file whose change could alter that run's figures."""
    before = {(each.root, each.path): each for each in _that_count(earlier)}
    now = {(each.entry.root, each.entry.path): each for each in files.inputs}
    now = {key: each for key, each in now.items() if key[0] == "artifacts" or not earlier.simulation}
    read = {key for key, each in before.items() if _was_read(each)}
    changes: dict[str, list[str | None]] = {}
    for key in sorted({*before, *now}):
        old, new = before.get(key), now.get(key)
        hashes = [old.sha256 if old else None, new.entry.sha256 if new else None]
        if hashes[0] == hashes[1] or (old and new and old.is_read is False):
            continue
        if new and not old and files.outside.written.get(str(new.file)) == size_and_date(new.file):
            continue
        words, path = _words([now[each] for each in read if each in now], settings), PurePath(key[1])
        if old and old.is_read is not None:
            counts = old.is_read or _is_named(key[1], words)
        elif earlier.saw_reads:
            # An app that read a file which it does not name has found it by listing the folder.
            found = [PurePath(each) for _, each in read if PurePath(each).name not in words]
            is_like_found = any((each.parent, each.suffix) == (path.parent, path.suffix) for each in found)
            counts = _is_named(key[1], words) or (is_like_found and path.suffix not in (".py", ".toml"))
        else:
            counts = _is_named(key[1], words) or not _is_document(new.file if new else Path(path))
        changes |= {"/".join(key): hashes} if counts else {}
    outside = {name: files.outside.digest_of(name) for name in earlier.data}
    return changes | {
        path: [old, outside.get(path)] for path, old in earlier.data.items() if outside.get(path) != old
    }


def have_same_files(one: Manifest, other: Manifest) -> bool:
    """Tell whether two finished runs agree in every file that either has read."""
    inputs = [_that_count(each) for each in (one, other)]
    hashes = [{(each.root, each.path): each.sha256 for each in own} for own in inputs]
    read = {(each.root, each.path) for own in inputs for each in own if _was_read(each)}
    has_same_data = all(other.data.get(path, own) == own for path, own in one.data.items())
    of_clients = [{(each.client, each.path): each.sha256 for each in own.client_data} for own in (one, other)]
    has_same_data &= all(of_clients[1].get(key, own) == own for key, own in of_clients[0].items())
    return has_same_data and all(hashes[0].get(key) == hashes[1].get(key) for key in read)


def outside_data(files: Snapshot, settings: Mapping[str, Any]) -> dict[str, str]:
    """Return a digest for each path outside the app's folder that its settings or its code name."""
    code = [each.kept for each in files.inputs if each.kept and each.file.suffix == ".py"]
    names = files.outside.named_by(settings, {text for each in code for text in _texts_in(each)})
    return {name: files.outside.digest_of(name) for name in names}


def _that_count(manifest: Manifest) -> list[Input]:
    """What a simulation takes from its scenario counts among its settings."""
    return [each for each in manifest.inputs if each.root == "artifacts" or not manifest.simulation]


def _was_read(entry: Input) -> bool:
    return not _is_document(Path(os.devnull, entry.path)) if entry.is_read is None else entry.is_read


def _is_document(file: Path) -> bool:
    return (
        bool(_DOCUMENT.fullmatch(file.name.lower())) or ".ipynb_checkpoints" in file.parts or is_study(file)
    )


def _is_named(path: str, words: set[str]) -> bool:
    file = PurePath(path)
    patterns = (word for word in words if re.search(r"[*?].*\.\w", word))
    is_imported = file.name == "__init__.py" and f"{file.parent.name}.py" in words
    is_named = not words.isdisjoint([*file.parts, file.suffix]) and (
        file.suffix != ".py" or file.name in words
    )
    return is_named or is_imported or any(fnmatch(file.name, each) for each in patterns)


def _words(code: Iterable[InputFile], settings: Mapping[str, Any]) -> set[str]:
    own = _split(" ".join(str(value) for key, value in settings.items() if "." in key))
    return own.union(*(_words_in(e.kept, e.file.suffix) for e in code if e.kept and e.file.suffix in _CODE))


@cache
def _words_in(source: bytes, suffix: str) -> set[str]:
    """Return what could name a file: in Python, its strings and its imports."""
    if suffix != ".py" or not (nodes := _nodes_of(source)):
        return _split(source.decode(errors="replace"))
    texts = _texts_in(source)
    modules = [node.name for node in nodes if isinstance(node, ast.alias)]
    modules += [node.module or "" for node in nodes if isinstance(node, ast.ImportFrom)]
    names = {part for text in texts for part in text.split("/") if part}
    return names | _split(" ".join(texts)) | {f"{part}.py" for each in modules for part in each.split(".")}


@cache
def _texts_in(source: bytes) -> list[str]:
    nodes = _nodes_of(source)
    docstrings = {id(node.value) for node in nodes if isinstance(node, ast.Expr)}
    constants = [node for node in nodes if isinstance(node, ast.Constant) and id(node) not in docstrings]
    return [node.value for node in constants if isinstance(node.value, str)]


def _nodes_of(source: bytes) -> list[ast.AST]:
    with suppress(SyntaxError, ValueError):
        return list(ast.walk(ast.parse(source)))
    return []


def _split(text: str) -> set[str]:
    return set(re.findall(r"[\w.*?-]+", text))
