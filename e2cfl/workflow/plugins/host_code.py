"""Ansible's code, packed for `warm_host`: as bytecode if the host's Python can run the controller's."""

import marshal
import zlib
from collections.abc import Iterator
from functools import cache
from importlib.machinery import SourceFileLoader
from pathlib import Path

import ansible

_ROOT = Path(ansible.__file__).parent
_UTILITIES = "ansible.module_utils"
# These go with the first module, and spare a round trip each. The host asks for any other that it needs.
_USUAL = ("_text", "basic", "common", "compat", "distro", "errors", "parsing", "six")


@cache
def module_code(name: str, file: Path, is_first: bool, as_bytecode: bool) -> bytes:
    modules = {name: _entry(name, file, as_bytecode)}
    if is_first:
        modules |= {package: [True, b""] for package in ("ansible", "ansible.modules", _UTILITIES)}
        modules |= {key: entry for part in _USUAL for key, entry in _utility(part, as_bytecode)}
    return zlib.compress(marshal.dumps(modules), 1)


@cache
def utility_code(name: str, as_bytecode: bool) -> bytes:
    """Pack a module or package of module_utils. Any other name gives nothing."""
    package, _, part = name.rpartition(".")
    is_known = package == _UTILITIES and part.isidentifier()
    return zlib.compress(marshal.dumps(dict(_utility(part, as_bytecode)) if is_known else {}), 1)


def _utility(part: str, as_bytecode: bool) -> Iterator[tuple[str, list[object]]]:
    folder = _ROOT / "module_utils"
    for file in [*folder.glob(f"{part}.py"), *folder.glob(f"{part}/**/*.py")]:
        name = ".".join(file.relative_to(_ROOT.parent).with_suffix("").parts).removesuffix(".__init__")
        yield name, _entry(name, file, as_bytecode)


def _entry(name: str, file: Path, as_bytecode: bool) -> list[object]:
    code = SourceFileLoader(name, str(file)).get_code(name) if as_bytecode else file.read_bytes()
    return [file.name == "__init__.py", code]
