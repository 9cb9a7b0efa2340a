"""Settings as they were typed. YAML alone would make `no` a switch, `1.10` 1.1, and `0,01` two numbers."""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import yaml

from e2cfl.scenario.document import Document, Where, position_of_mark
from e2cfl.scenario.problems import Problem


class Written(str):
    """A value's own text, for a setting whose type only the app knows. `value` is what YAML makes of it."""

    value: Any
    may_be_half = False
    """It stands in a list such as `[0,1,0,5]`, which may hold decimal commas."""


def as_written(data: Any, where: Where, has_lists: bool = False) -> Any:
    """Give the numbers and switches of a mapping their text. With `has_lists`, its lists' items too."""
    if isinstance(data, dict):
        return {key: as_written(value, where / str(key), has_lists) for key, value in data.items()}
    if isinstance(data, list) and has_lists:
        items = [as_written(item, where / index) for index, item in enumerate(data)]
        if _may_hold_decimal_commas(where.node) and isinstance(items[0], Written):
            items[0].may_be_half = True
        return items
    if not isinstance(data, int | float) or not isinstance(where.node, yaml.ScalarNode):
        return data
    written = Written(where.node.value)
    written.value = data
    return written


def _may_hold_decimal_commas(node: Any) -> bool:
    items = node.value if isinstance(node, yaml.SequenceNode) else []
    if len(items) % 2 or not all(_may_be_one_number(*pair) for pair in pairwise(items)):
        return False
    return all(each.value.isdecimal() for each in items) and any(each.value == "0" for each in items[::2])


def unbracketed_problems(table: Where) -> Iterator[Problem]:
    """Find `key: a, b`, which is one text."""
    for _, node in table.node.value if isinstance(table.node, yaml.MappingNode) else ():
        if isinstance(node, yaml.ScalarNode) and not node.style and ", " in node.value:
            message = f"'{node.value}' may be several values, or one text"
            hint = f"write [{node.value}], or put it in quotes"
            position = position_of_mark(table.document.file, node.start_mark)
            yield Problem(position, "ambiguous-value", message, hint)


def yaml_value(value: Any) -> Any:
    return value.value if isinstance(value, Written) else value


def comma_problems(document: Document) -> Iterator[Problem]:
    """Find commas that may be part of a number, as in `[0,01, 0,1]`. `[16,32,64]` is a plain list."""
    nodes, seen = [document.root], set()
    for node in nodes:
        if not isinstance(node, yaml.CollectionNode) or id(node) in seen:
            continue
        seen.add(id(node))
        is_mapping = isinstance(node, yaml.MappingNode)
        items = [each for pair in node.value for each in pair] if is_mapping else node.value
        nodes += items
        tight = [(left, right) for left, right in pairwise(items) if _may_be_one_number(left, right)]
        is_mixed = any(right.start_mark.index > left.end_mark.index + 1 for left, right in pairwise(items))
        for left, right in tight:
            if is_mapping or is_mixed or re.match(r"0\d", right.value):
                message = (
                    f"the comma in {left.value},{right.value} may part two values, or belong to one number"
                )
                hint = "write numbers like 0.01 and 1000, and put a space after each comma between values"
                yield Problem(
                    position_of_mark(document.file, left.start_mark), "ambiguous-value", message, hint
                )
                break


def _may_be_one_number(left: Any, right: Any) -> bool:
    if not (isinstance(left, yaml.ScalarNode) and isinstance(right, yaml.ScalarNode)):
        return False
    is_tight = right.start_mark.index == left.end_mark.index + 1 and not (left.style or right.style)
    return is_tight and bool(
        re.fullmatch(r"[-+]?\d+,\d+(\.\d+)?([eE][-+]?\d+)?", f"{left.value},{right.value}")
    )


def with_written_node_configs(data: Any, where: Where) -> Any:
    """Apply `as_written` to each `node_config`, at any depth."""
    if isinstance(data, list):
        return [with_written_node_configs(item, where / index) for index, item in enumerate(data)]
    if not isinstance(data, dict):
        return data
    return {
        key: (as_written if key == "node_config" else with_written_node_configs)(value, where / str(key))
        for key, value in data.items()
    }
