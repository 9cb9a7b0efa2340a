"""A YAML file as plain data that remembers where each value was written."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from e2cfl.scenario.limits import TOO_DEEP, TooLarge, measure
from e2cfl.scenario.problems import Position, Problem, refusal
from e2cfl.scenario.text import bad_encoding, read_text

KeyPath = tuple[str | int, ...]


class Tagged(str):
    """Text marked `!unsafe` or `!vault`, which must reach Ansible with its mark."""

    tag: str


class _AnsibleLoader(yaml.CSafeLoader):
    """YAML 1.1, as Ansible reads it."""


class _SettingsLoader(yaml.CSafeLoader):
    """Keeps `1:00:00` and dates as written, and reads `010` as 10. YAML 1.1 makes 3600, a timestamp and 8."""


def _tagged(loader: Any, node: Any) -> Tagged:
    text = Tagged(loader.construct_scalar(node))
    text.tag = node.tag
    return text


def _number_unless_clock(loader: Any, node: Any) -> Any:
    if node.value.isdecimal():
        return int(node.value)
    return node.value if ":" in node.value else yaml.CSafeLoader.yaml_constructors[node.tag](loader, node)


for _tag in ("!unsafe", "!vault"):
    _AnsibleLoader.add_constructor(_tag, _tagged)
for _tag in ("int", "float"):
    _SettingsLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", _number_unless_clock)
_SettingsLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


@dataclass(frozen=True)
class Document:
    file: Path
    data: Any = None
    root: yaml.Node | None = field(default=None, repr=False, compare=False)
    problems: tuple[Problem, ...] = ()
    lines: Sequence[str] = field(default=(), repr=False, compare=False)
    anchor_offsets: tuple[int, ...] = field(default=(), repr=False, compare=False)
    is_blank: bool = False
    """The file exists, and has no value in it."""
    defaults: Mapping[KeyPath, str] = field(default_factory=dict, repr=False, compare=False)
    """The values that the file leaves out, by path, each with the variable that gave it."""


@dataclass(frozen=True)
class Where:
    """A place in a document. `where / "layers" / 0` goes deeper."""

    document: Document = field(repr=False)
    path: KeyPath = ()

    def __truediv__(self, step: str | int) -> "Where":
        return Where(self.document, (*self.path, step))

    def position(self, of_key: bool = False) -> Position:
        """Locate the value, or the nearest thing around it that was written."""
        key, node = self._nodes()
        marked = key if of_key and key else node
        return position_of_mark(self.document.file, marked.start_mark if marked else None)

    def position_of(self, pattern: str) -> Position:
        """Locate the pattern's first group within the value, which may be a script of many lines."""
        start, node = self.position(), self._nodes()[1]
        for number in range(start.line, node.end_mark.line + 2 if node else 0):
            line = "".join(self.document.lines[number - 1 : number])
            if found := re.compile(pattern).search(line, start.column - 1 if number == start.line else 0):
                return Position(start.file, number, found.start(1) + 1)
        return start

    @property
    def node(self) -> Any:
        return self._nodes()[1]

    def holds_anchor(self) -> bool:
        node = self._nodes()[1]
        return any(node.start_mark.index <= at < node.end_mark.index for at in self.document.anchor_offsets)

    def _nodes(self) -> tuple[Any, Any]:
        key, node = None, self.document.root
        for step in self.path:
            if isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
                key, node = None, node.value[step]
            elif isinstance(node, yaml.MappingNode) and (pair := pair_in(node, step)):
                key, node = pair
            elif step != 0:  # A single value stands for a list of one.
                break
        return key, node

    def error(self, code: str, message: str, hint: str = "", of_key: bool = False) -> Problem:
        return Problem(self.position(of_key), code, message + self._origin(), hint)

    def unknown_key(self, hint: str) -> Problem:
        return self.error("unknown-key", f"unknown key '{self.path[-1]}'", hint, of_key=True)

    def warning(self, code: str, message: str, hint: str = "", of_key: bool = False) -> Problem:
        return replace(self.error(code, message, hint, of_key), severity="warning")

    def _origin(self) -> str:
        for path, variable in self.document.defaults.items():
            if [str(step).lower() for step in path] == [str(step).lower() for step in self.path[: len(path)]]:
                return f" (set by {variable})"
        return ""


def pair_in(mapping: yaml.MappingNode, step: str | int) -> tuple[yaml.Node, yaml.Node] | None:
    # The last pair wins, as it does over merge keys.
    pairs = [pair for pair in reversed(mapping.value) if _spells(pair[0], str(step))]
    return min(pairs, key=lambda pair: pair[0].value != step, default=None)


def _spells(key: yaml.Node, name: str) -> bool:
    return isinstance(key.value, str) and key.value.lower() == name.lower()


def read_document(file: Path, for_ansible: bool = False) -> Document:
    text = read_text(file)
    lines = text.split("\n")
    try:
        anchors = tuple(measure(yaml.parse(text, yaml.CSafeLoader)))
        loader = (_AnsibleLoader if for_ansible else _SettingsLoader)(text)
        root = loader.get_single_node()
        if root is None:
            return Document(file, is_blank=True)
        duplicates = tuple(_duplicate_keys(file, root, set()))
        return Document(file, loader.construct_document(root), root, duplicates, lines, anchors)
    except yaml.MarkedYAMLError as error:
        position = position_of_mark(file, error.problem_mark)
        cause = ", ".join(filter(None, [error.context, error.problem]))
        if isinstance(error, TooLarge):
            raise refusal(position, "too-large", cause, str(error.note)) from error
        # libyaml reads ahead, and may reach its own limit before we have seen ours passed.
        if "nesting depth" in cause:
            raise refusal(position, "too-large", TOO_DEEP, "flatten them") from error
        raise refusal(position, "bad-yaml", cause, _syntax_hint(lines, position.line, cause)) from error
    except yaml.reader.ReaderError as error:
        raise bad_encoding(file, text.encode()[: error.position], error.reason) from error
    except (ValueError, LookupError, AttributeError, TypeError) as error:
        # PyYAML lets these through for the likes of 2031-02-30 and `!!bool maybe`.
        node = next(reversed(loader.recursive_objects), None)
        position = position_of_mark(file, node and node.start_mark)
        message = f"this cannot be read as the type it seems to have: {error}"
        raise refusal(position, "bad-yaml", message, "put it in quotes") from error


def position_of_mark(file: Path, mark: Any) -> Position:
    return Position(file, mark.line + 1, mark.column + 1) if mark else Position(file)


def _syntax_hint(lines: list[str], number: int, cause: str) -> str:
    line = "".join(lines[number - 1 : number])
    if re.match(r" *\t", line):
        return "indent with spaces, not tabs"
    if line.startswith("```"):
        return "remove the ``` lines that were pasted with it"
    if "\N{NO-BREAK SPACE}" in "".join(lines[max(number - 2, 0) : number]):
        return "replace the no-break space on this line or the one before with a plain one"
    if "single document" in cause:
        return "remove this '---': only the first line may be one"
    if re.search(r"[:-] +(\{\{|\*)", line):
        return "put quotes around a value that starts with {{ or *"
    return "check the indentation and the quotes on this line and the one before"


def _duplicate_keys(file: Path, node: yaml.Node, visited: set[int]) -> Iterator[Problem]:
    if isinstance(node, yaml.ScalarNode) or id(node) in visited:
        return
    visited.add(id(node))
    if isinstance(node, yaml.SequenceNode):
        for item in node.value:
            yield from _duplicate_keys(file, item, visited)
        return
    lines: dict[str, int] = {}
    for key, value in node.value:
        if isinstance(key, yaml.ScalarNode) and key.value != "<<":
            position = position_of_mark(file, key.start_mark)
            if key.value in lines:
                message = f"'{key.value}' is already set on line {lines[key.value]}"
                yield Problem(position, "duplicate-key", message, "keep one: YAML would drop the first")
            lines[key.value] = position.line
        yield from _duplicate_keys(file, value, visited)
