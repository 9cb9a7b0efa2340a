"""A study's file: what it expands to, and its mistakes."""

import json

import jsonschema
import pytest
import yaml
from click.testing import CliRunner

from e2cfl.checks.schema import json_schema
from e2cfl.checks.study import check_study
from e2cfl.cli.main import cli
from e2cfl.scenario.load import load_scenario
from e2cfl.scenario.problems import InvalidScenario
from e2cfl.study.folder import trial_name
from tests.study.lab import APP

LAYERS = (
    "layers: [{name: cloud, services: {name: Server}}, {name: edge, services: {name: Client, quantity: 3}}]"
)
WORKFLOW = """
- hosts: cloud
  vars: {steps: "{{ flower_clients * 2 }}"}
  launch: [{debug: {msg: "{{ env_x | default(0) }}"}}]
  flower:
    clients: edge
    clients_per_host: 2
    run_config: {rounds: "{{ steps }}", lr: "{{ env_lr | default(0.2) }}"}
"""
NETWORK = """\
networks:
  - {src: cloud, dst: edge, rate: "{{ env_rate }}", jitter: 1ms, delay: "{{ env_delay | default(5) }}ms"}
"""


@pytest.fixture
def write(tmp_path):
    (tmp_path / "s").mkdir()
    for name, text in {"layers_services": LAYERS, "workflow": WORKFLOW, "network": NETWORK}.items():
        (tmp_path / f"s/{name}.yaml").write_text(text)

    def write(text):
        (tmp_path / "study.yaml").write_text(f"app: {APP}\n{text}")
        return tmp_path / "study.yaml"

    return write


def test_values_take_the_apps_types_and_combinations_come_once(write):
    text = """clients: 2
vary:
  run_config: {lr: [1e-2, 0.01, 1], strategy: avg}
  clients: [2, 3]
exclude: [{run_config.lr: 1.0, clients: 3}]
include: [{run_config.stateful: no}, {clients: 2, run_config.lr: 1, run_config.strategy: avg}]
"""
    design, warnings = check_study(write(text))
    assert not warnings and [list(each.values()) for each in design.combinations] == [
        [0.01, "avg", 2],
        [0.01, "avg", 3],
        [2, 1.0, "avg"],
        [False],
    ]
    jsonschema.validate(yaml.safe_load(text), json_schema("study"))


def test_a_value_means_what_was_typed(write, tmp_path):
    text = """clients: 2
vary: {run_config.strategy: [no, 1.1, 1.10, 007, 1e3, 1:30], run_config.rounds: [010,16,32]}
fixed: {run_config.stateful: off, run_config.lr: .5}
"""
    design, _ = check_study(write(text))
    assert [each["run_config.strategy"] for each in design.combinations[::3]] == [
        "no",
        "1.1",
        "1.10",
        "007",
        "1e3",
        "1:30",
    ]
    assert [each["run_config.rounds"] for each in design.combinations[:3]] == [10, 16, 32]
    assert design.overrides({}, 0) == {"run_config.stateful": False, "run_config.lr": 0.5}

    (tmp_path / "s/workflow.yaml").write_text(
        WORKFLOW.replace("{rounds:", "{strategy: 1.10, stateful: no, rounds:")
    )
    config = check_study(write("scenario: s"))[0].request.draft({"env.rate": "1mbit"}).run_config
    assert (config["strategy"], config["stateful"]) == ("1.10", False)


def test_a_simulation_takes_its_clients_and_settings_from_the_scenario(write):
    design, warnings = check_study(
        write("scenario: s\nvary: {env.lr: [0.1, 0.3], env.rate: [1mbit, 2mbit], env.x: [1, 2]}")
    )
    spec = design.request.draft(design.combinations[-1])
    assert (spec.clients, spec.run_config["rounds"], spec.run_config["lr"]) == (6, 12, 0.3)
    assert [each.message.split()[0] for each in warnings] == ["'env.x'"]


def test_a_link_rule_takes_an_app_confs_values_and_does_not_hold_without_them(write, tmp_path):
    (tmp_path / "s/workflow_env.yaml").write_text("slow: {rate: 1mbit, delay: 40}\nfast: {rate: 1gbit}")
    scenario = load_scenario(tmp_path / "s")
    rules = [scenario.links_of(name)[0][0] for name in ("slow", "fast", None)]
    assert [(rule.rate, rule.delay) for rule in rules] == [("1mbit", "40ms"), ("1gbit", "5ms"), (None, None)]
    assert "'env_rate' is undefined" in scenario.links_of(None)[1][0].message


SEARCH = "clients: 2\nsearch: {metric: d, direction: min, trials: 2, ranges: {run_config.lr: %s}}"
HUNDRED = list(range(1, 101))


@pytest.mark.parametrize(
    ("text", "place", "words"),
    [
        ("clients: 2\nvary:\n  run_config.rl: [1]", "study.yaml:4:3", "no setting 'rl'"),
        ("clients: 2\nvary:\n  lr: [1]", "study.yaml:4:3", "did you mean 'run_config.lr'"),
        ("clients: 2\nvary:\n  run_config:\n    lr: [1, fast]", "study.yaml:5:13", "write it like 0.5"),
        ("clients: 2\nvary:\n  run_config.lr: 0.1, 0.2", "study.yaml:4:18", "write [0.1, 0.2]"),
        ("clients: 2\nvary:\n  run_config.lr: []", "study.yaml:4:18", "is empty"),
        ("clients: 2\nseed: [1]", "study.yaml:3:1", "did you mean 'seeds'"),
        ("clients: 2\nseeds: [-1]", "study.yaml:3:9", "greater than or equal to 0"),
        ("seeds: [1]", "study.yaml:1:6", "how many clients"),
        ("clients: 2\nvary: {env.lr: 1}", "study.yaml:3:8", "names none"),
        ("scenario: s\nvary: {env.lr_: 1}", "study.yaml:3:8", "did you mean 'lr'"),
        ("scenario: t\nseeds: [1]", "study.yaml:2:11", "holds no scenario"),
        ("clients: 2\nseeds: 5", "study.yaml:3:8", "write [5] or [0, 1, 2, ...]"),
        ("clients: 2\nvary:\n  run_config.lr: [0,01, 0,1]", "study.yaml:4:19", "the comma in 0,01"),
        ("clients: 2\nvary:\n  run_config.lr: [0,5, 1]", "study.yaml:4:19", "the comma in 0,5"),
        ("vary:\n  clients: [100, 1,000]", "study.yaml:3:18", "the comma in 1,000"),
        ("vary:\n  clients: [1,000]", "study.yaml:3:13", "the comma in 1,000"),
        ("clients: 2\nfixed: {run_config.lr: 0,5}", "study.yaml:3:24", "the comma in 0,5"),
        ("clients: 2\nfixed:\n  run_config.lr: 0,5", "study.yaml:4:18", "holds no comma"),
        ("scenario: s\nvary: {env.x: [007]}", "study.yaml:3:16", "put it in quotes"),
        ("scenario: s\nvary: {env.x: [1.1, 1.10]}", "study.yaml:3:21", "the same number"),
        ("clients: 2\nmetric: attack_accuracy\ntarget: 0.5", "study.yaml:4:9", "add `direction"),
        ("clients: 2\nsimulate: {workers: 2, workers_per_gpu: 2}", "study.yaml:3:41", "keep one"),
        (SEARCH % "{low: 0,001, high: 1}", "study.yaml:3:78", "the comma in 0,001"),
        ("backend: local", "study.yaml:2:10", "add `scenario`"),
        ("scenario: s\nbackend: local\nvary: {clients: 3}", "study.yaml:4:8", "only a simulation"),
        ("scenario: s\nbackend: local\nvary: {env.rate: [1mbit, 10]}", "network.yaml:2:35", "has no unit"),
        (
            "clients: 2\nvary: {clients: 2}\nexclude: {clients: 2}",
            "study.yaml:4:10",
            "no combination is left",
        ),
        ("clients: 2\nvary: {clients: 2}\nfixed: {clients: 3}", "study.yaml:4:9", "is varied too"),
        (
            f"vary: {{clients: {HUNDRED}, run_config.lr: {HUNDRED}}}\nseeds: [0, 1]",
            "study.yaml:2:1",
            "20,000 trials",
        ),
        (SEARCH % "{low: 0, high: 1, log: true}", "study.yaml:3:72", "log scale"),
        (SEARCH % "{low: 2, high: 1}", "study.yaml:3:72", "no range"),
    ],
)
def test_a_mistake_is_placed_and_explained(write, text, place, words):
    with pytest.raises(InvalidScenario) as raised:
        check_study(file := write(text))
    (problem,) = raised.value.problems
    assert str(problem.position).endswith(place) and words in str(problem)
    result = CliRunner().invoke(cli, ["validate", str(file), "--format=json"])
    assert (result.exit_code, json.loads(result.stdout)[0]["code"]) == (1, problem.code)


def test_trials_that_differ_have_names_that_differ_and_stay_in_their_folder():
    values = ["a/b", "a b", "a-b", "../..", "a_k-b", "é", "è", "x" * 300, "x" * 301, 0.123456, 0.123457]
    names = [trial_name({"run_config.k": each}, 0) for each in values]
    assert len({*names}) == len(values) and all("/" not in name and len(name) < 100 for name in names)
    assert trial_name({"run_config.lr": 0.1, "env.rate": "1mbit"}, 2) == "lr-0.1_rate-1mbit_seed-2"


def test_first_zeros_make_no_octal_number(write):
    design, _ = check_study(write("vary: {clients: [005, 08, 010]}\nseeds: [007, 08, 010]"))
    assert ([each["clients"] for each in design.combinations], design.seeds) == ([5, 8, 10], [7, 8, 10])


@pytest.mark.parametrize(
    "line", ["run_config.lr: [0,1,0,5]", "run_config.lr: [0,5]", "run_config.strategy: a, b"]
)
def test_commas_that_may_mean_two_things_are_refused(write, line):
    with pytest.raises(InvalidScenario, match="may"):
        check_study(write(f"clients: 2\nvary:\n  {line}"))
