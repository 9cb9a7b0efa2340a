"""Local training, alone and together, against an ordinary loop. Double precision keeps rounding small."""

import copy
import math
import re
from dataclasses import replace

import torch
from e2cfl_runtime.pytorch import Correction, Examples, Sgd, train
from e2cfl_runtime.pytorch.alone import train_alone
from e2cfl_runtime.pytorch.task import Task
from e2cfl_runtime.pytorch.together import train_together
from torch import nn

torch.set_default_dtype(torch.float64)
# With batches of 4: full batches together, short ones together and alone, and a client with nothing.
SIZES = [6, 19, 8, 6, 0, 10, 6, 6, 12, 3, 16]
SGD = Sgd(learning_rate=0.1, batch_size=4, epochs=2, momentum=0.9, weight_decay=0.01)


def perceptron(*middle):
    return nn.Sequential(nn.Linear(5, 7), nn.Tanh(), *middle, nn.Linear(7, 3))


def tasks_for(model, shape=(5,), sgd=SGD, loss=nn.functional.cross_entropy):
    """Each client has its own examples, and its own weights to start from."""
    torch.manual_seed(0)
    tasks = []
    for client, size in enumerate(SIZES):
        weights = {
            name: each + 0.1 * torch.rand(each.shape) if each.is_floating_point() else each + client
            for name, each in model.state_dict().items()
        }
        examples = Examples(torch.randn(size, *shape), torch.randint(3, (size,)))
        tasks.append(
            Task(
                model=model,
                weights=weights,
                examples=examples,
                sgd=sgd,
                seed=client,
                loss=loss,
                correction=None,
            )
        )
    return tasks


def ordinary_loop(task, penalty):
    model, sgd = copy.deepcopy(task.model), task.sgd
    model.load_state_dict(task.weights)
    optimizer = torch.optim.SGD(
        model.parameters(), sgd.learning_rate, sgd.momentum, weight_decay=sgd.weight_decay
    )
    total, steps = 0.0, 0
    for order in task.shuffled_rows():
        for first in range(0, len(order), sgd.batch_size):
            rows = order[first : first + sgd.batch_size]
            optimizer.zero_grad()
            loss = task.loss(model(task.examples.inputs[rows]), task.examples.labels[rows])
            (loss + penalty(model, task)).backward()
            optimizer.step()
            total, steps = total + loss.item() * len(rows), steps + 1
    return model.state_dict(), total / (sgd.epochs * len(task.examples)) if steps else math.nan, steps


def assert_all_agree(tasks, penalty=lambda _model, _task: 0):
    before = copy.deepcopy([tasks[0].model.state_dict(), *(task.weights for task in tasks)])
    for task, together in zip(tasks, train_together(tasks), strict=True):
        weights, loss, steps = ordinary_loop(task, penalty)
        for ours in (train_alone(task), together):
            close = {"rtol": 1e-8, "atol": 1e-10, "equal_nan": True}
            torch.testing.assert_close(
                (ours.weights, ours.loss, ours.steps), (dict(weights), loss, steps), **close
            )
            assert list(ours.weights) == list(weights)
    torch.testing.assert_close([tasks[0].model.state_dict(), *(task.weights for task in tasks)], before)


def assert_raises(words, function, *arguments, **keywords):
    try:
        function(*arguments, **keywords)
    except (ValueError, RuntimeError) as error:
        assert re.search(words, str(error)), error
    else:
        raise AssertionError(f"no error with {words!r}")


def check_a_perceptron():
    assert_all_agree(tasks_for(perceptron()))
    assert_all_agree(tasks_for(perceptron(), sgd=replace(SGD, momentum=0.0)))


def check_convolutions_with_batch_norm():
    model = nn.Sequential(
        nn.Conv2d(2, 4, 3, padding="same"),
        nn.BatchNorm2d(4),
        nn.ReLU(inplace=True),
        nn.MaxPool2d(2),
        nn.Conv2d(4, 6, 2, stride=2, padding=1, groups=2, bias=False),
        nn.AvgPool2d(2),
        nn.Flatten(),
        nn.Linear(6, 3),
    )
    assert_all_agree(tasks_for(model, (2, 6, 6)))


def check_a_model_that_flattens_with_view():
    class Viewing(nn.Module):
        def __init__(self):
            super().__init__()
            self.convolution, self.linear = nn.Conv2d(1, 2, 3), nn.Linear(8, 3)

        def forward(self, images):
            return self.linear(nn.functional.max_pool2d(self.convolution(images), 2).view(-1, 8))

    assert_all_agree(tasks_for(Viewing(), (1, 6, 6)))


def check_tied_frozen_and_unused_parameters():
    first, second, again = nn.Linear(7, 7), nn.Linear(7, 7), nn.Linear(7, 7)
    second.weight = first.weight
    model = perceptron(first, nn.Tanh(), second, again, again)
    model[0].bias.requires_grad_(False)
    model.unused = nn.Parameter(torch.ones(2))
    assert_all_agree(tasks_for(model))


def check_a_loss_that_is_no_mean_over_examples():
    assert_all_agree(tasks_for(perceptron(), loss=nn.CrossEntropyLoss(torch.tensor([1.0, 5.0, 0.2]))))


def check_rows_of_a_shared_data_set():
    inputs, labels = torch.randn(40, 5), torch.randint(3, (40,))
    tasks = [
        replace(task, examples=Examples(inputs, labels, torch.randperm(40)[: len(task.examples)].numpy()))
        for task in tasks_for(perceptron())
    ]
    assert_all_agree(tasks)


def check_a_correction_against_the_loss_that_it_stands_for():
    def pull(parameters, gradients, start, mu):
        return {name: each + mu * (parameters[name] - start[name]) for name, each in gradients.items()}

    def penalty(model, task):
        return (
            0.3 / 2 * sum(((each - task.weights[name]) ** 2).sum() for name, each in model.named_parameters())
        )

    tasks = tasks_for(perceptron())
    assert_all_agree(
        [replace(task, correction=Correction(pull, task.weights, {"mu": 0.3})) for task in tasks], penalty
    )


def check_one_clients_nan_stays_its_own():
    tasks = tasks_for(nn.Sequential(nn.Conv2d(1, 3, 2), nn.MaxPool2d(2), nn.Flatten()), (1, 3, 3))
    tasks[2].examples.inputs[0] = math.nan
    assert_all_agree(tasks)
    assert [client for client, each in enumerate(train_together(tasks)) if math.isnan(each.loss)] == [2, 4]


def check_each_client_and_epoch_has_its_own_order():
    one = tasks_for(perceptron())[1]
    orders = [order.tolist() for task in (one, replace(one, seed=99)) for order in task.shuffled_rows()]
    assert all(sorted(order) == list(range(19)) for order in orders)
    assert len(set(map(tuple, orders))) == 4


def check_models_that_would_train_differently_are_refused():
    class Counting(nn.Module):
        calls = 0

        def forward(self, inputs):
            self.calls += 1
            return inputs / self.calls

    class Replacing(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("mean", torch.zeros(7))

        def forward(self, inputs):
            self.mean = inputs.detach().mean(dim=0)
            return inputs

    for layer, words in ((nn.Dropout(), "random"), (Counting(), "attributes"), (Replacing(), "buffer")):
        assert_raises(words, train_together, tasks_for(perceptron(layer)))


def check_bad_input_is_named():
    model, inputs, labels = perceptron(), torch.zeros(3, 5), torch.zeros(3, dtype=torch.int64)
    assert_raises("batch_size is 0", Sgd, learning_rate=0.1, batch_size=0)
    assert_raises("learning_rate is nan", Sgd, learning_rate=math.nan, batch_size=1)
    assert_raises("3 inputs and 2 labels", Examples, inputs, labels[:2])
    assert_raises("from 0 to 2", Examples, inputs, labels, [3])
    arguments = model, model.state_dict(), Examples(inputs, labels), SGD
    assert_raises("auto, always, never", train, *arguments, seed=0, batching="yes")
