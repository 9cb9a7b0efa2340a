"""ServerApps of many shapes, on a Grid that answers at once. It runs under the app's Python.

It prints, as JSON, the events that each gives. Client n reports the value n from n + 1 examples.
"""

import contextlib
import json
import logging
import multiprocessing
import os
import tempfile
from collections import Counter
from pathlib import Path
from typing import Generic, TypeVar

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Error, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import DifferentialPrivacyServerSideFixedClipping, FedAvg

from e2cfl.runtime.metrics import log_metrics
from e2cfl.runtime.recording.checkpoint_store import CheckpointStore
from e2cfl.runtime.recording.client_states import States
from e2cfl.runtime.recording.session import run_recorded
from e2cfl.runtime.simulation.loading import load_flower

NODES = [0, 1, 2, 3]
MODEL = ArrayRecord([np.zeros(100)])
LOOPS = {}
Model = TypeVar("Model")


class InstantGrid:
    def __init__(self):
        self.failing, self.silent, self._replies = set(), set(), {}

    def get_node_ids(self):
        return NODES

    def push_messages(self, messages):
        ids = []
        for message in messages:
            ids.append(str(len(self._replies)))
            vars(message.metadata)["_message_id"], node = ids[-1], message.metadata.dst_node_id
            content = RecordDict({"metrics": MetricRecord({"num-examples": node + 1, "value": float(node)})})
            if message.metadata.message_type.startswith("train"):
                content["arrays"] = ArrayRecord([np.full(100, node + 1.0)])
            reply = Message(
                Error(2, f"site {node} is closed") if node in self.failing else content, reply_to=message
            )
            self._replies[ids[-1]] = None if node in self.silent else reply
        return ids

    def pull_messages(self, ids):
        return [self._replies[each] for each in ids if self._replies[each]]

    def send_and_receive(self, messages, timeout=None):
        return self.pull_messages(self.push_messages(messages))


def loop(quorum=1):
    return lambda function: LOOPS.setdefault(function.__name__, (function, quorum))


def to(nodes, kind="train", group="", **config):
    content = RecordDict({"arrays": MODEL, "config": ConfigRecord(config)})
    return [Message(content, node, kind, group_id=str(group)) for node in nodes]


class Highest(FedAvg):
    def aggregate_train(self, server_round, replies):
        arrays, _ = super().aggregate_train(server_round, replies)
        return arrays, MetricRecord({"value": 3.0})


@loop()
def own_start(grid):
    class Own(Highest, Generic[Model]):
        def start(self, grid, rounds):
            for number in range(1, rounds + 1):
                messages = self.configure_train(number, MODEL, ConfigRecord(), grid)
                self.aggregate_train(replies=grid.send_and_receive(messages), server_round=number)
                log_metrics(accuracy=np.float32(number / 4))

    assert isinstance(grid, Grid)
    Own[int]().start(grid, 2)


@loop()
def wrapped_strategy(grid):
    private = DifferentialPrivacyServerSideFixedClipping(Highest(fraction_evaluate=0.0), 0.1, 1.0, 4)
    private.start(grid, MODEL, 2, evaluate_fn=lambda number, _: MetricRecord({"seen": number}))
    log_metrics({"final": 1})


@loop()
def query_before_a_strategy(grid):
    grid.send_and_receive(to(NODES, "query.statistics"))
    FedAvg(fraction_evaluate=0.0).start(grid, MODEL, 1)


@loop()
def a_strategy_for_each_cluster(grid):
    strategies = [Highest(), Highest()]
    for number in (1, 2):
        for strategy, nodes in zip(strategies, (NODES[:2], NODES[2:]), strict=True):
            strategy.configure_train(number, MODEL, ConfigRecord(), grid)
            strategy.aggregate_train(number, grid.send_and_receive(to(nodes)))


@loop()
def one_at_a_time_with_no_group(grid):
    grid._grid.failing = {0}
    for node in NODES * 2:
        grid.send_and_receive(to([node]))


@loop()
def one_client_a_round(grid):
    grid._grid.failing = {1}
    for number in range(3):
        grid.send_and_receive(to([number], **{"server-round": number}))


@loop()
def evaluate_first(grid):
    for kind in ("evaluate", "train", "evaluate", "train", "evaluate"):
        grid.send_and_receive(to(NODES, kind))


@loop()
def two_exchanges_a_round(grid):
    for kind in ("query.embed", "train.backward") * 2:
        grid.send_and_receive(to(NODES, kind))


@loop(quorum="all")
def retry(grid):
    for _ in range(2):
        for grid._grid.failing, nodes in (({2}, NODES), (set(), [2])):
            grid.send_and_receive(to(nodes))


@loop()
def push_and_pull_with_a_deadline(grid):
    grid._grid.silent = {3}
    for number in (1, 2):
        grid.pull_messages(grid.push_messages(to(NODES, group=number)))
    grid.push_messages(to(NODES, group=3))


@loop()
def figures_alone(grid):
    for number in range(2):
        log_metrics(loss=number)
        log_metrics(accuracy=float("nan"))


@loop()
def nothing(grid):
    pass


@loop(quorum=4)
def timeout_under_the_quorum(grid):
    grid._grid.silent = {3}
    with contextlib.suppress(Exception):
        FedAvg().start(grid, MODEL, 2)


@loop()
def every_client_fails_in_turn(grid):
    grid._grid.failing = set(NODES)
    for number in range(10_000):
        grid.send_and_receive(to([number % 4], group=number))


@loop()
def the_only_clients_asked_fail(grid):
    grid._grid.failing = {0}
    grid.send_and_receive(to([0]))


@loop(quorum=0)
def no_quorum(grid):
    grid._grid.failing = set(NODES)
    grid.send_and_receive(to(NODES))


def events_of(name):
    function, quorum = LOOPS[name]
    events = []
    with contextlib.suppress(Exception):
        app = lambda grid, _: function(grid)  # noqa: E731
        store = CheckpointStore(
            Path(os.devnull), None, len(NODES), Counter(), States(Path(tempfile.gettempdir()))
        )
        run_recorded(
            lambda: app,
            InstantGrid(),
            None,
            quorum,
            lambda event: events.append([type(event).__name__, getattr(event, "line", vars(event))]),
            store,
        )
    return events


if __name__ == "__main__":
    load_flower()
    logging.disable()
    # Each in a new process, as the hooks stay in the classes.
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        print(json.dumps(dict(zip(LOOPS, pool.map(events_of, LOOPS, 1), strict=True))))
