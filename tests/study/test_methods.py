"""Methods that are tuned alike, and the table that compares them."""

import csv
import math
import re
import shutil
import statistics
import subprocess
from pathlib import Path

import pytest

import e2cfl
from e2cfl.reporting.study.latex import escaped
from e2cfl.results.layout import layout_of
from tests.study.lab import Lab

RIVALS = Path(__file__).with_name("rivals")
METHODS = {
    "Plain": {"fixed": {"run_config.strategy": "plain"}},
    "Prox": {"fixed": {"run_config.strategy": "prox"}, "ranges": {"run_config.mu": [0.0, 0.02]}},
    "我们的 method": {"fixed": {"run_config.strategy": "ours", "run_config.lr": 0.1}},
}
SEARCH = {"metric": "val_accuracy", "seeds": [100], "ranges": {"run_config.lr": [0.05, 0.1, 0.2]}}


@pytest.fixture
def rivals(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    lab = Lab(tmp_path, RIVALS)
    yield lab
    lab.close()


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    lab = Lab(tmp_path_factory.mktemp("tuned"), RIVALS)
    keys = {
        "vary": {"run_config.alpha": [0.1, 0.5]},
        "search": SEARCH,
        "score": {"last": 3},
        "seeds": [0, 1, 2],
    }
    lab.study(clients=1, methods=METHODS, metric="accuracy", **keys).call(paper=True)
    return lab


def p_of_three_pairs(gaps):
    """With two degrees of freedom, Student's distribution has a closed form."""
    t = abs(statistics.mean(gaps)) / (statistics.stdev(gaps) / math.sqrt(3))
    return 1 - t / math.sqrt(2 + t * t)


def recomputed(folder, score):
    """Each cell's figures, from rounds.csv alone."""
    runs, cells = {}, {}
    with (folder / "rounds.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            if row["stage"] == "final":
                runs.setdefault((row["method"], row["run_config.alpha"]), {}).setdefault(
                    row["seed"], []
                ).append(row)
    scores = {key: [score(own[seed]) for seed in "012"] for key, own in runs.items()}
    for (method, alpha), own in scores.items():
        cells[method, alpha] = cell = {"n": 3, "mean": statistics.mean(own), "sd": statistics.stdev(own)}
        if method != "Plain":
            cell["p"] = p_of_three_pairs([a - b for a, b in zip(own, scores["Plain", alpha], strict=True)])
    ascending = sorted((cell for cell in cells.values() if "p" in cell), key=lambda cell: cell["p"])
    scaled = [cell["p"] * len(ascending) / rank for rank, cell in enumerate(ascending, 1)]
    for place, cell in enumerate(ascending):
        cell["p_adjusted"] = min(scaled[place:])
    return cells


def column(rounds, name):
    return [float(row[f"server.{name}"]) for row in rounds]


SCORES = {
    None: (
        lambda rounds: statistics.mean(column(rounds, "accuracy")[-3:]),
        "averaged over the last 3 rounds",
    ),
    "last": (lambda rounds: column(rounds, "accuracy")[-1], "in the last round"),
    "best": (lambda rounds: max(column(rounds, "accuracy")), "in the best round"),
    "best_by:val_accuracy": (
        lambda rounds: max(zip(column(rounds, "val_accuracy"), column(rounds, "accuracy"), strict=True))[1],
        r"in the round with the best val\_accuracy",
    ),
}


@pytest.mark.slow
def test_each_method_is_tuned_and_every_number_can_be_recomputed(tuned):
    chosen = [
        (row["run_config.lr"], row["run_config.mu"], row["at_edge"], row["settings_tried"])
        for row in tuned.rows("table.csv")
    ]
    assert chosen[::2] == [("0.1", "", "", "3"), ("0.1", "0.02", "run_config.mu", "6"), ("0.1", "", "", "0")]
    assert len(tuned.attempts) == 2 * (3 + 6) + 2 * 3 * 3
    assert len(list(tuned.output.glob("paper/server-accuracy-by-round-*.pdf"))) == 2

    for name, (score, words) in SCORES.items():
        e2cfl.report(tuned.output, score=name)
        expected, latex = recomputed(tuned.output, score), (tuned.output / "paper/table.tex").read_text()
        for row in tuned.rows("table.csv"):
            cell = expected[row["method"], row["run_config.alpha"]]
            assert {key: float(row[key]) for key in cell} == pytest.approx(cell, rel=1e-6)
        for method, line in zip(METHODS, latex.partition("\\midrule\n")[2].splitlines(), strict=False):
            shown = []
            for cell in (expected[method, alpha] for alpha in ("0.1", "0.5")):
                shown += [f"{cell['mean']:.3f}", f"{cell['sd']:.3f}"]
                shown += [f"{max(cell['p_adjusted'], 0.001):.3f}"] if "p" in cell else []
            assert re.findall(r"\d\.\d+", line.partition(" & ")[2]) == shown
            assert line.count("mathbf") == (2 if method.endswith("method") else 0)
        assert words in latex and "With 3 seeds the test is weak" in latex
    assert len(tuned.attempts) == 36

    if shutil.which("pdflatex"):
        done = subprocess.run(
            ["pdflatex", "-halt-on-error", "preview"],
            cwd=tuned.output / "paper",
            capture_output=True,
            timeout=120,
        )
        assert done.returncode == 0 and b"Overfull" not in done.stdout


@pytest.mark.slow
def test_frozen_methods_outlive_an_edit_and_sweeps_are_joined(rivals):
    methods = {
        name: {"fixed": {"run_config.strategy": name}, "frozen": name != "ours"} for name in ("plain", "ours")
    }
    first = rivals.study(clients=1, methods=methods, seeds=[0, 1]).call().table

    rivals.edit("rivals.py", '"ours": 0.1', '"ours": 0.3')
    rivals.edit("pyproject.toml", "mu = 0.0", "mu = 0.5\nnew-setting = 1")
    later = rivals.call(paper=True).table

    assert [each.parent.name for each in rivals.attempts].count("plain_seed-0") == 1 and len(
        rivals.attempts
    ) == 6
    assert later[0] == first[0] and later[1]["mean"] > 0.9 and later[1]["version"] != first[1]["version"]
    assert "differ in mu: 0 for plain, 0.5 for ours" in (rivals.output / "paper/table.tex").read_text()
    assert later[1]["version"] in (rivals.output / "paper/settings.tex").read_text()

    shutil.copytree(rivals.artifacts, rivals.folder / "other")
    rivals.edit("rivals.py", '"prox": 0.002', '"prox": 7')
    methods = {"here": {"fixed": {"run_config.strategy": "prox"}}}
    methods |= {"there": methods["here"] | {"app": "other"}, "twin": methods["here"]}
    second = rivals.study(clients=1, methods=methods).call(output="second")
    assert [round(row["mean"]) for row in second.table] == [8, 1, 8]
    assert len(list(second.folder.glob("trials/*/*"))) == 2

    rivals.run("report", "study-results", "second")
    assert [row["method"] for row in rivals.rows("comparison.csv", second.folder)] == [
        "plain",
        "ours",
        *methods,
    ]
    assert rivals.run("report").stdout.strip() == "second/report.html"


def test_a_method_is_told_from_its_conditions():
    rows = [
        {"data": data, "strategy": name, "lr": lr + len(data)} | ({"mu": 1} if name == "prox" else {})
        for name, lr in (("plain", 0.1), ("prox", 0.2))
        for data in ("iid", "skewed")
    ]
    layout = layout_of(["data", "strategy", "lr", "mu"], rows)
    assert (layout.method, layout.conditions, layout.chosen) == ("strategy", ["data"], ["lr", "mu"])


@pytest.mark.parametrize("name", ["联邦", "Наш", "연합"])
def test_letters_that_latex_lacks_are_drawn(name):
    assert re.fullmatch(
        r"Fed \\protect\\makebox\[[\d.]+bp\]\[l\]\{\\special\{.* c .* f Q\}\}", escaped(f"Fed {name}")
    )


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"methods": {"A": {"fixed": {"run_config.nu": 1}}}}, "no setting 'nu'"),
        ({"methods": {"A": {"ranges": {"run_config.mu": {"low": 0, "high": 1}}}}}, "only lists"),
        ({"methods": {"A": {"app": "nowhere"}}}, "no folder nowhere"),
        ({"methods": {"A": {"fixed": {"run_config.mu": 1}}}, "vary": {"run_config.mu": [0]}}, "varied too"),
        ({"methods": METHODS, "baseline": "plain"}, "did you mean 'Plain'"),
        ({"methods": METHODS, "exclude": {"method": "Porx"}}, "no method 'Porx'"),
        ({"search": {"metric": "accuracy"}}, "nothing to tune"),
        ({"search": SEARCH | {"metric": "gain"}}, "which way gain"),
        ({"score": {"best_by": "gain"}}, "which way gain"),
        ({"score": {"last": 0}}, "'last' cannot be 0"),
        ({"score": "mean"}, "is no score"),
    ],
)
def test_a_mistake_is_found_before_anything_runs(rivals, keys, words):
    rivals.study(**keys)
    assert words in "\n".join(map(str, e2cfl.validate("study.yaml", check=False)))
