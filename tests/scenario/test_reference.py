"""The tables of keys in docs/ come from the models. Run this file to write them again."""

import re
from pathlib import Path
from typing import Literal, get_args, get_origin

from e2cfl.providers.slurm.settings import SlurmService
from e2cfl.scenario import limits
from e2cfl.scenario.device import DeviceSection, Distribution
from e2cfl.scenario.flower import FlowerSection, MessageCosts
from e2cfl.scenario.layers import Environment, Layer, LayersFile, Service
from e2cfl.scenario.network import LinkRule
from e2cfl.scenario.study import Method, SearchSection, SimulateSection, StudyFile
from e2cfl.scenario.text import MAX_BYTES
from e2cfl.scenario.workflow import Dependency, EntrySection

PAGES = [
    Path(__file__).parents[2] / "docs" / name
    for name in ("providers/slurm.md", "scenario.md", "sweeps.md", "methods.md", "devices.md")
]
MODELS = (LayersFile, Environment, Layer, Service, EntrySection, Dependency, FlowerSection, LinkRule)
MODELS += (SlurmService, StudyFile, Method, SimulateSection, SearchSection, DeviceSection, Distribution)
MODELS += (MessageCosts,)


def row(name, field):
    default = "required" if field.is_required() else ""
    if isinstance(field.default, str | int | float):
        default = f"`{str(field.default).lower()}`"
    choices = get_args(field.annotation) if get_origin(field.annotation) is Literal else ()
    among = f" One of {', '.join(f'`{choice}`' for choice in choices)}." if choices else ""
    return f"| `{name}` | {default} | {field.description}{among} |\n"


def current_pages():
    tables = {
        f"keys of {model.__name__}": "| Key | Default | Meaning |\n|---|---|---|\n"
        + "".join(row(*field) for field in model.model_fields.items())
        for model in MODELS
    }
    tables["limits"] = (
        f"| What | At most |\n|---|---|\n| A YAML file | {MAX_BYTES:,} bytes |\n"
        f"| Nesting | {limits.MAX_DEPTH} levels |\n"
        f"| Values in a file, with aliases expanded | {limits.MAX_VALUES:,} |\n"
        f"| Hosts | {limits.MAX_HOSTS:,} |\n"
    )
    marked = re.compile(r"(?s)(<!-- ([\w ]+) -->\n).*?(<!-- end -->)")
    pages = [marked.sub(lambda m: m[1] + tables.pop(m[2]) + m[3], page.read_text()) for page in PAGES]
    assert not tables
    return pages


def test_the_tables_are_current():
    assert [page.read_text() for page in PAGES] == current_pages(), f"run: python {__file__}"


if __name__ == "__main__":
    for page, text in zip(PAGES, current_pages(), strict=True):
        page.write_text(text)
