"""The template's methods against their papers' formulas, on a model of one number that starts at 0.

A client's loss is (w - target)² / 2, and it takes a step for each of its examples at a rate of 1/2. So a step
moves w half way to the target. Client A has one example with the target 4, and B has two with the target -2.
"""

import logging
import math
import sys
import tomllib
from pathlib import Path
from unittest import mock

import numpy as np
import torch
from e2cfl_runtime.pytorch import Examples
from flwr.app import ArrayRecord, Context, RecordDict
from flwr.supercore.task_identity import TaskIdentity

APP = Path(__file__).parents[3] / "artifacts/baselines"
sys.path.insert(0, str(APP))
from baselines import client_app, methods, model, partitions, splits  # noqa: E402

logging.disable()
# Flower makes messages only within a task.
TaskIdentity.task_id = TaskIdentity.run_id = TaskIdentity.node_id = 1
DEFAULTS = tomllib.loads((APP / "pyproject.toml").read_text())["tool"]["flwr"]["app"]["config"]
TARGETS = [[4.0], [-2.0, -2.0]]


class OneNumber(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.zeros(1, dtype=torch.float64))
        # As BatchNorm's statistics, which no server's optimizer may move.
        self.register_buffer("seen", torch.zeros(1))

    def forward(self, inputs):
        self.seen.fill_(5)
        return self.w.expand(len(inputs))


class Grid:
    """Replies come one at a time, in the order of the messages. `online` has the nodes of each round."""

    def __init__(self, run, online):
        self._contexts = [
            Context(1, node, {"partition-id": node, "num-partitions": 2}, RecordDict(), run)
            for node in (0, 1)
        ]
        self._sent, self._count, self.online = {}, 0, list(online)

    def get_node_ids(self):
        return self.online[0]

    def send_and_receive(self, messages, timeout):
        assert not messages
        self.online = self.online[1:] or self.online
        return []

    def push_messages(self, messages):
        for message in sorted(messages, key=lambda each: each.metadata.dst_node_id):
            self._count += 1
            vars(message.metadata)["_message_id"] = str(self._count)
            self._sent[str(self._count)] = message
        return [message.metadata.message_id for message in messages]

    def pull_messages(self, ids):
        if (first := next(iter(self._sent))) not in ids:
            return []
        message = self._sent.pop(first)
        return [client_app.app(message, self._contexts[message.metadata.dst_node_id])]


def assert_rounds(method, expected, settings=None, online=None):
    run = (
        DEFAULTS
        | {"method": method, "model": "one", "batch-size": 1, "learning-rate": 0.5}
        | (settings or {})
    )
    models = []

    def of_client(_run, client, _clients):
        targets = torch.tensor(TARGETS[client], dtype=torch.float64)
        return Examples(targets, targets)

    with (
        mock.patch.dict(model.MODELS, one=OneNumber),
        mock.patch.object(model, "loss", lambda outputs, targets: ((outputs - targets) ** 2).mean() / 2),
        mock.patch.object(splits, "of_client", of_client),
    ):
        methods.named(method).strategy(run).start(
            Grid(run, online or [[0, 1]]),
            ArrayRecord(OneNumber().state_dict()),
            len(expected),
            evaluate_fn=lambda _round, arrays: models.append(arrays.to_torch_state_dict()),
        )
    np.testing.assert_allclose([each["w"].item() for each in models[1:]], expected, rtol=1e-12)
    assert all(list(each) == ["w", "seen"] and each["seen"].dtype == torch.float32 for each in models)
    assert method == "fedbuff" or [each["seen"].item() for each in models[1:]] == [5] * len(expected)


def mean_update(w):
    """From w, A reaches (w + 4) / 2 and B reaches (w - 6) / 4. They weigh 1/3 and 2/3."""
    return (w + 4) / 6 + (w - 6) / 6 - w


def check_fedavg():
    assert_rounds("fedavg", [-1 / 3, -4 / 9])


def check_fedprox():
    # With mu = 1 the gradient is (w - target) + (w - start), so every step ends at (start + target) / 2.
    # Round 1: A reaches 2 and B -1. Round 2 starts at 0 again.
    assert_rounds("fedprox", [0, 0], {"proximal-mu": 1.0})
    # With mu = 1/2, B goes to -1 and then to -1 - (1 - 1/2) / 2 = -5/4. From -1/6, A reaches 23/12, and
    # B goes to -13/12 and then to -13/12 - (11/12 - 11/24) / 2 = -21/16.
    assert_rounds("fedprox", [-1 / 6, 23 / 36 - 7 / 8], {"proximal-mu": 0.5})


def check_fedavgm():
    # v = beta v + update, and w += rate v. The updates are -1/3 and, from -2/3, 1/9.
    settings = {"server-momentum": 0.5, "server-learning-rate": 2.0}
    assert_rounds("fedavgm", [-2 / 3, -2 / 3 + 2 * (-1 / 6 + 1 / 9)], settings)


def adaptive_rounds(next_v, rate):
    """Algorithm 2 of Reddi et al., with v starting at 0, as in Flower."""
    w = m = v = 0.0
    for number in (1, 2, 3):
        update = mean_update(w)
        m, v = 0.5 * m + 0.5 * update, next_v(v, update**2)
        w += rate(number) * m / (math.sqrt(v) + 0.1)
        yield w


ADAPTIVE = {"eta": 0.7, "beta-1": 0.5, "beta-2": 0.75, "tau": 0.1}


def check_fedadam():
    # Flower corrects the rate for bias as Adam does, and counts the rounds from 2 for that.
    def rate(number):
        return 0.7 * math.sqrt(1 - 0.75 ** (number + 1)) / (1 - 0.5 ** (number + 1))

    assert_rounds(
        "fedadam", list(adaptive_rounds(lambda v, square: 0.75 * v + 0.25 * square, rate)), ADAPTIVE
    )


def check_fedyogi():
    rounds = adaptive_rounds(lambda v, square: v - 0.25 * square * np.sign(v - square), lambda _number: 0.7)
    assert_rounds("fedyogi", list(rounds), ADAPTIVE)


def scaffold_rounds(online, server_rate):
    """Algorithm 1 of Karimireddy et al., with option II."""
    x, c, own = 0.0, 0.0, [0.0, 0.0]
    for sampled in online:
        moves, changes = [], []
        for i in sampled:
            y = x
            for target in TARGETS[i]:
                y -= 0.5 * ((y - target) - own[i] + c)
            new = own[i] - c + (x - y) / (len(TARGETS[i]) * 0.5)
            moves.append(y - x)
            changes.append(new - own[i])
            own[i] = new
        x += server_rate * np.mean(moves)
        c += len(sampled) / 2 * np.mean(changes)
        yield x


def check_scaffold():
    # Round 1: A reaches 2 and B -3/2, so their controls are -4 and 3/2, and the server's is -5/4.
    # Round 2: A's target is in effect 4 - 11/4 and B's -2 + 11/4, so from 1/4 they reach 3/4 and 5/8.
    assert_rounds("scaffold", [1 / 4, 11 / 16])


def check_scaffold_when_some_clients_sit_out():
    online = [[0], [1], [0, 1], [1], [0]]
    assert_rounds("scaffold", list(scaffold_rounds(online, 0.8)), {"server-learning-rate": 0.8}, online)


def check_scaffold_with_momentum():
    # B's gradients are 2 and 1, applied 3/2 times and once. Its control is their mean by those weights.
    # Round 1: A reaches 2 and B -2, so the controls are -4, 8/5 and -6/5, and w stays at 0.
    # Round 2: the targets are in effect 6/5 and 4/5. A goes half way, and B, as before, all the way.
    assert_rounds("scaffold", [0, (3 / 5 + 4 / 5) / 2], {"momentum": 0.5})


def check_fednova():
    # The updates for each step are 2 and -3/4, with a mean of 1/6, and the mean number of steps is 5/3.
    # From 5/18 they are 67/36 and -41/48.
    assert_rounds("fednova", [5 / 18, 5 / 18 + 5 / 3 * (67 / 108 - 41 / 72)])


def check_fednova_with_momentum():
    # B reaches -2, and its steps count as (2 - rho (1 - rho²) / (1 - rho)) / (1 - rho) = 5/2.
    assert_rounds("fednova", [(1 / 3 + 2 / 3 * 5 / 2) * (2 / 3 + 2 / 3 * -4 / 5)], {"momentum": 0.5})


def check_fedbuff():
    # Updates count alike: (2 - 3/2) / 2. A is sent the old model again before B's reply fills the buffer,
    # so in round 2 its update of 2 is stale by one round. B's is from 1/4.
    assert_rounds("fedbuff", [1 / 4, 1 / 4 + (2 / math.sqrt(2) - 27 / 16) / 2], {"buffer-size": 2})


LABELS = np.arange(3000) % 10


def shares_of(partition, clients=20, **settings):
    run = DEFAULTS | {name.replace("_", "-"): value for name, value in settings.items()}
    shares = partitions.PARTITIONS[partition](LABELS, clients, run, np.random.default_rng(0))
    assert len(shares) == clients
    assert sorted(np.concatenate(shares)) == list(range(len(LABELS)))
    return shares


def largest_class(shares):
    return np.mean([np.bincount(LABELS[share]).max() / len(share) for share in shares])


def check_iid_shares_are_even_and_mixed():
    shares = shares_of("iid", 7)
    assert {len(share) for share in shares} == {428, 429}
    assert largest_class(shares) < 0.15


def check_dirichlet_shares_differ_more_as_alpha_falls():
    skewed = shares_of("dirichlet", alpha=0.1)
    assert largest_class(skewed) > 0.5 > 0.2 > largest_class(shares_of("dirichlet", alpha=100))
    assert min(map(len, skewed)) >= 10
    # A client that had a twentieth of the data got none of its last class.
    assert all(np.sum(LABELS[share] < LABELS[share].max()) < 150 for share in skewed)


def check_each_client_has_so_many_labels_and_its_own_among_them():
    for client, share in enumerate(shares_of("labels", labels_per_client=3)):
        assert len(set(LABELS[share])) == 3
        assert client % 10 in LABELS[share]


def check_quantity_shares_differ_in_size():
    sizes = sorted(map(len, shares_of("quantity", alpha=0.5)))
    assert sizes[0] >= 10
    assert sizes[-1] > 10 * sizes[0]


def check_no_client_has_an_example_of_the_validation_set():
    examples, run = Examples(torch.zeros(3000), torch.from_numpy(LABELS)), DEFAULTS
    with mock.patch.object(splits.data, "load", lambda _run, _split: examples):
        held_out = splits.for_validation(run).rows
        dealt = [splits.of_client(run, client, 5).rows for client in range(5)]
    assert len(held_out) == 300
    assert sorted(np.concatenate([held_out, *dealt])) == list(range(3000))
