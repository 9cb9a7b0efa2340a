"""Finding the data of sites that nothing names, such as one whose row was taken out of a table."""

import glob
import os
import re
from collections.abc import Collection, Sequence
from pathlib import Path


def similar_paths(paths: Collection[Path], folders: Sequence[Path]) -> set[Path]:
    """Return the others that fit what these share: `sites/lyon` and `sites/nice` give `sites/*`.

    Only the `folders` are sent to hosts, so nothing is looked for outside them.
    """
    if len(set(paths)) < 2:
        return set()
    parent = Path(os.path.commonpath(list(paths)))
    if not any(parent.is_relative_to(folder) for folder in folders):
        return set()
    names = [str(path.relative_to(parent)) for path in paths]
    start, end = _shared_ends(names, r"\d+$", r"^\d+")
    are_numbered = all(name.removeprefix(start).removesuffix(end).isdecimal() for name in names)
    if not are_numbered:
        start, end = _shared_ends(names, r"[^\W_]+$", r"^[^\W_]+")
    rule = re.escape(start) + (r"\d+" if are_numbered else "[^/]+") + re.escape(end)
    found = glob.glob(f"{glob.escape(start)}*{glob.escape(end)}", root_dir=parent)  # noqa: PTH207
    kinds = {path.is_dir() for path in paths}
    similar = {parent / name for name in found if re.fullmatch(rule, name)}
    return {
        path
        for path in similar.difference(paths)
        if path.is_dir() in kinds and not _is_projects(path, folders)
    }


def _is_projects(path: Path, folders: Sequence[Path]) -> bool:
    """Sites at the top of an app or a scenario lie beside its code and its own files."""
    is_scenarios = path.parent in folders and path.suffix in (".yaml", ".yml")
    return is_scenarios or any(folder.is_relative_to(path) for folder in folders) or any(path.glob("*.py"))


def _shared_ends(names: list[str], last_word: str, first_word: str) -> tuple[str, str]:
    """Leave out a part of a word that they share by chance, as Lyon and Lille do."""
    start = re.sub(last_word, "", os.path.commonprefix(names))  # noqa: RUF071
    backwards = [name.removeprefix(start)[::-1] for name in names]
    return start, re.sub(first_word, "", os.path.commonprefix(backwards)[::-1])  # noqa: RUF071
