"""Several folders: which are repeats, and their mean and spread."""

import pytest

from e2cfl.results.manifest import Input, TrialEntry
from tests.report.folders import Folder
from tests.report.pages import Page


def conditions(*folders):
    return {row["condition"]: int(row["repeats"]) for row in Page(*folders).rows("training")}


def test_app_confs_are_curves_and_repeats_give_a_mean_and_a_deviation(tmp_path):
    folders = [
        Folder(tmp_path / str(n)).train([0.1, last], n, "fast").train([0.1, 0.2], 10 * n, "slow")
        for n, last in ((1, 0.5), (2, 0.7), (3, 0.9))
    ]
    page = Page(*folders, folders[0])
    fast, slow = page.rows("training")
    assert (fast["condition"], fast["repeats"], slow["condition"]) == ("fast", "3", "slow")
    keys = ("last_server_accuracy", "last_server_accuracy_deviation", "all_rounds_seconds")
    assert [float(fast[key]) for key in keys] == pytest.approx([0.7, 0.2, 4])
    assert {"2 ± 1 s", "20 ± 10 s"} <= {*page.labels("median-round")}
    assert {"fast", "slow"} <= {*page.labels("server-accuracy-by-time")}


def test_a_round_is_averaged_over_the_repeats_that_reached_it_and_divergence_is_not_hidden(tmp_path):
    page = Page(Folder(tmp_path / "a").train([1, 2, 3]), Folder(tmp_path / "b").train([3, None]))
    curve = [(row["repeats"], row["mean"]) for row in page.rows("curves") if row["metric"] == "accuracy"]
    assert curve == [("2", "2"), ("2", "nan"), ("1", "3")]
    assert page.rows("training")[0]["last_server_accuracy"] == ""


def test_runs_with_other_settings_are_not_repeats_but_another_seed_is(tmp_path):
    settings = [{"lr": 0.1, "seed": 1}, {"lr": 0.1, "seed": 2}, {"lr": 0.5, "seed": 1}]
    simulated = [
        Folder(tmp_path / f"s{n}", 0).train([1]).simulate([1], **each) for n, each in enumerate(settings)
    ]
    deployed = [Folder(tmp_path / f"d{n}").train([1], **each) for n, each in enumerate(settings)]
    assert conditions(*simulated) == conditions(*deployed) == {"lr=0.1": 2, "lr=0.5": 1}
    assert conditions(simulated[0], deployed[0]) == {"simulation": 1, "deployment": 1}


def test_a_rehearsal_or_an_edited_scenario_is_no_repeat(tmp_path):
    def run(name, path="network.yaml", digest="1", **manifest):
        inputs = [Input(root="scenario", path=path, sha256=digest)]
        return Folder(tmp_path / name, inputs=inputs, **manifest).train([1])

    assert conditions(run("a"), run("b", rehearsal=True)) == {"deployment": 1, "rehearsal": 1}
    assert [label[:7] for label in conditions(run("c"), run("d", digest="2", repeat=2))] == ["inputs="] * 2
    assert conditions(run("e", "notes.md"), run("f", "notes.md", "2")) == {"": 2}


def test_the_runs_of_one_command_are_repeats_even_if_a_setting_follows_their_number(tmp_path):
    folders = [Folder(tmp_path / str(n), repeat=n).train([1], name=f"take-{n}") for n in (1, 2, 3)]
    assert conditions(*reversed(folders)) == {"": 3}


def test_recorded_conditions_are_read_and_not_inferred(tmp_path):
    def run(name, repeat, series, **overrides):
        trial = TrialEntry(backend="hosts", overrides=overrides, series=series, seed=repeat)
        return Folder(tmp_path / name, repeat=repeat, trials=[trial]).train([1], name=f"take-{repeat}")

    assert conditions(run("a", 1, "one"), run("b", 3, "one")) == {"": 2}
    # The same command and consecutive numbers would pass for repeats.
    assert conditions(run("c", 1, "one"), run("d", 2, "two")) == {"name=take-1": 1, "name=take-2": 1}
    rates = [run(name, 1, None, **{"env.rate": rate}) for name, rate in zip("efg", (5, 5, 9), strict=True)]
    assert conditions(*rates) == {"env.rate=5": 2, "env.rate=9": 1}


def test_each_flower_entry_is_a_curve(tmp_path):
    folder = Folder(tmp_path / "run").train([1], app_conf="a", entry=1).train([2], app_conf="a", entry=2)
    assert conditions(folder) == {"a, entry 1": 1, "a, entry 2": 1}
