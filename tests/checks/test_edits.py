"""No edit of a valid scenario gives a traceback."""

import copy
import random
from contextlib import suppress
from datetime import date

import pytest
import yaml

from e2cfl.checks.preflight import choose_artifacts
from e2cfl.checks.review import review, validate
from e2cfl.deployment.plan import make_plan
from e2cfl.errors import E2cflError
from e2cfl.flower.plays import expansions_of
from e2cfl.progress import Progress
from e2cfl.scenario.load import load_scenario
from e2cfl.workflow.render import RunVariables
from e2cfl.workflow.syntax import render_without_machines
from tests.checks.samples import FULL, write

ODD = [
    *(None, True, 0, -1, 3, 1.5, float("nan"), 10**30, date(2031, 3, 24), b"\xff"),
    *("", " ", "x", "é\n", "\0", "*", "~(", "!", "[0]", "~nobody/a", "a" * 300, "G5K", "aggregate"),
    *("{{", "{{ x }}", "{{ a.b | c }}", "{% if %}", "a=b c", "block", "name", "vars", "local"),
    *(
        [],
        {},
        [None],
        [[]],
        ["a", 1],
        [{"a": 1}],
        {1: 2},
        {None: None},
        {True: []},
        {"block": 1},
        {"module": 1},
    ),
]
EDITS = 40


def slots(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in list(keys):
        yield value, key
        yield from slots(value[key])


def edit_data(files, choose):
    parent, key = choose(list(slots(files)))
    value, odd = parent[key], copy.deepcopy(choose(ODD))
    kind = choose(["replace", "replace", "rename", "remove", "wrap", "unwrap", "upper", "graft"])
    if kind == "rename" and isinstance(parent, dict) and parent is not files:
        parent[choose([str(key)[:-1], str(key).upper(), 1, None, True, "vars", "block"])] = parent.pop(key)
    elif kind == "remove":
        del parent[key]
    elif kind == "wrap":
        parent[key] = [value]
    elif kind == "unwrap" and isinstance(value, list) and value:
        parent[key] = value[0]
    elif kind == "upper" and isinstance(value, str):
        parent[key] = value.upper()
    elif kind == "graft":
        other, other_key = choose(list(slots(files)))
        parent[key] = copy.deepcopy(other[other_key])
    else:
        parent[key] = odd


def exercise(folder):
    """Whether the scenario is still valid."""
    for problem in validate(folder, folder, ["short"]):
        assert problem.message and problem.position.line >= 1
    with suppress(E2cflError):
        scenario = load_scenario(folder)
        run = RunVariables(choose_artifacts(scenario, folder), folder, app_conf="short")
        render_without_machines(scenario, [run], folder / "rendered", expansions_of)
        list(review(make_plan(scenario, Progress(), rehearsal=True), folder, [], is_deploying=True))
        return True
    return False


def test_the_scenario_to_edit_is_valid(tmp_path):
    assert validate(write(tmp_path, FULL), tmp_path) == []


@pytest.mark.parametrize("seed", range(5))
def test_edits_of_the_data(seed, tmp_path):
    rng, clean = random.Random(seed), {name: yaml.safe_load(text) for name, text in FULL.items()}
    outcomes = set()
    for number in range(EDITS):
        files = copy.deepcopy(clean)
        for _ in range(rng.randint(1, 3)):
            edit_data(files, rng.choice)
        texts = {
            name: yaml.dump(data, Dumper=yaml.CSafeDumper, sort_keys=False) for name, data in files.items()
        }
        outcomes.add(exercise(write(tmp_path / str(number), texts)))
    assert outcomes == {True, False}


@pytest.mark.parametrize("seed", range(2))
def test_edits_of_the_text(seed, tmp_path):
    rng = random.Random(seed)
    pieces = [
        "",
        "",
        *" \t\n:-#'\"{}[]*&!|>%?,\r\ufeff",
        "<<: ",
        "!!set ",
        "!!bool ",
        "!unsafe ",
        "- ",
        "*on ",
    ]
    outcomes = set()
    for number in range(EDITS):
        name = rng.choice(list(FULL))
        start = rng.randrange(len(FULL[name]))
        text = FULL[name][:start] + rng.choice(pieces) + FULL[name][start + rng.choice([0, 1, 3, 20]) :]
        outcomes.add(exercise(write(tmp_path / str(number), FULL | {name: text})))
    assert outcomes == {True, False}
