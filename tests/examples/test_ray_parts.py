"""The parts of the Ray engine that need no Ray."""

import contextlib
from dataclasses import replace
from types import SimpleNamespace

import pytest

from e2cfl.runtime.common.errors import RunError
from e2cfl.runtime.simulation.on_ray import cluster, engine
from e2cfl.runtime.simulation.on_ray.connection import OneTimeListener


def node(name, cpus, gpus=0, alive=True):
    resources = {"CPU": float(cpus), "GPU": float(gpus)}
    return {"NodeID": f"{cpus}{name}", "NodeManagerHostname": name, "Alive": alive, "Resources": resources}


CPUS = [node("b", 2), node("a", 6), node("head", 0), node("dead", 8, alive=False)]
GPUS = [node("a", 16), node("b", 4, 1), node("c", 4, 3)]


@pytest.mark.parametrize(
    ("listed", "options", "workers"),
    [
        (CPUS, {}, {"a": 6, "b": 2}),
        (CPUS, {"workers": 1}, {"a": 1}),
        (CPUS, {"workers": 2}, {"a": 1, "b": 1}),
        (CPUS, {"workers": 16}, {"a": 12, "b": 4}),
        (CPUS, {"clients": 4}, {"a": 3, "b": 1}),
        (GPUS, {}, {"b": None, "c": None}),
        (GPUS, {"workers": 8}, {"b": 2, "c": 6}),
        (GPUS, {"gpus": []}, {"a": 16, "b": 4, "c": 4}),
        ([node("a", 1), node("a", 2)], {}, {"a-1a": 1, "a-2a": 2}),
    ],
)
def test_workers_are_shared_among_nodes_by_their_size(listed, options, workers):
    order = SimpleNamespace(**{"clients": 100, "workers": None, "gpus": None} | options)
    assert {each.name: each.workers for each in cluster.chosen(listed, order)} == workers


def test_a_cluster_with_no_cpu_is_refused():
    with pytest.raises(RunError, match="No node"):
        cluster.chosen([node("head", 0)], SimpleNamespace(gpus=None))


def test_only_the_secret_opens_a_connection():
    with contextlib.closing(OneTimeListener("127.0.0.1")) as listener:
        assert listener.accept(0.01) is None
        for wrong in (bytes(32), listener.endpoint.secret[:-1]):
            with replace(listener.endpoint, secret=wrong).connect() as caller:
                assert listener.accept(60) is None
                assert caller.recv(1) == b""
        with listener.endpoint.connect() as caller:
            caller.sendall(b"first")
            with listener.accept(60) as admitted:
                assert admitted.recv(5) == b"first"


def test_nodes_get_the_app_without_its_venvs_results_and_settings(tmp_path):
    for name in ("app.py", "data/a.csv", ".e2c_env", "env/pyvenv.cfg", "env/x.py", "run/flower/order.json"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name)
    (tmp_path / "linked.py").symlink_to("app.py")
    (tmp_path / "data/loop").symlink_to(tmp_path)
    sent = {name: data for name, (data, _) in engine.read_files({"app": tmp_path}).items()}
    assert sent == {"app/app.py": b"app.py", "app/linked.py": b"app.py", "app/data/a.csv": b"data/a.csv"}


def test_a_huge_app_is_refused_before_it_is_read(tmp_path):
    with (tmp_path / "data").open("wb") as file:
        file.truncate(engine.MOST_APP_BYTES + 1)
    with pytest.raises(RunError, match="holds more than 1 GB"):
        engine.read_files({"app": tmp_path})
