"""with_pfl.py APP RUN_CONFIG_AS_JSON CLIENTS TRAINING: the same rounds in pfl-research, under torchrun.

With TRAINING `own`, a user's model trains in the app's own function, which for the softmax is NumPy that
works on the tensors' memory. With `builtin` it trains in pfl's SGD.
"""

import importlib
import json
import os
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
import torch
from pfl.aggregate.simulate import SimulatedBackend
from pfl.aggregate.weighting import WeightByDatapoints
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.base import TrainingProcessCallback
from pfl.data import FederatedDataset, get_user_sampler
from pfl.data.dataset import Dataset
from pfl.hyperparam import NNTrainHyperParams
from pfl.metrics import Metrics, Weighted
from pfl.model.pytorch import PyTorchModel
from torch.nn.functional import cross_entropy


class Softmax(torch.nn.Module):
    def __init__(self, run: dict[str, Any], clients: int) -> None:
        from softmax import data, images, task

        super().__init__()
        self.weights, self.bias = (torch.nn.Parameter(torch.from_numpy(each)) for each in task.new_model())
        self._arrays, self._task, self._run = [each.detach().numpy() for each in self.parameters()], task, run
        self._held_out = images.take(data.load(run["dataset"], run), "test", slice(run["test-examples"]))
        self.examples = lambda user: data.of_client(run["dataset"], run, user, clients)

    def loss(self, images: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        return cross_entropy(images @ self.weights + self.bias, labels.long())

    def metrics(self, *batch: torch.Tensor) -> dict[str, Weighted]:
        return {"loss": Weighted.from_unweighted(self.loss(*batch).item())}

    def train_user(self, user: int, number: int, examples: Any) -> float:
        run, model, shuffler = self._run, self._arrays, np.random.default_rng([user, number])
        for _ in range(run["local-epochs"]):
            model = self._task.train_epoch(
                model, *examples, run["batch-size"], run["learning-rate"], shuffler
            )
        for array, trained in zip(self._arrays, model, strict=True):
            array[...] = trained
        return self._task.evaluate(model, *examples)["loss"]

    def result(self) -> float:
        return self._task.evaluate(self._arrays, *self._held_out)["accuracy"]


class Cnn(torch.nn.Module):
    """Only the body is pfl's model. A user always lands in the same process, which keeps its head."""

    loss = metrics = None

    def __init__(self, run: dict[str, Any], clients: int) -> None:
        from private_cnn import images, task

        super().__init__()
        torch.manual_seed(0)
        net, arrays = task.Net(), images.mapped(run["cache-dir"], images.fashion_mnist, run["data-dir"])
        self.body, self._net, self._task, self._run = net.body, [net], task, run
        self._heads = dict.fromkeys(range(clients), task.Net().head.state_dict())

        def examples(user: int) -> Any:
            pixels, labels = images.take(arrays, "train", images.share(run["examples"], user, clients))
            numbering = np.random.default_rng(user).permutation(task.CLASSES)
            return torch.from_numpy(pixels), torch.from_numpy(numbering[labels])

        self.examples = examples

    def train_user(self, user: int, number: int, examples: Any) -> float:
        (net,) = self._net
        net.head.load_state_dict(self._heads[user])
        loss = self._task.train(net, examples, self._run, hash((user, number)))
        self._heads[user] = {name: each.clone() for name, each in net.head.state_dict().items()}
        return loss

    def result(self) -> None:
        """The app's server tests nothing."""


class Baselines(torch.nn.Module):
    """The template's model, clients and order of batches, in the leanest loop that we could write."""

    loss = metrics = None

    def __init__(self, run: dict[str, Any], clients: int) -> None:
        # The template reads its data into e2cfl's `Examples`.
        sys.path.append(str(Path(__file__).parents[2]))
        sys.modules["e2cfl_runtime"] = importlib.import_module("e2cfl.runtime")
        from baselines import model, splits

        super().__init__()
        self.body, self._run = model.first_model(run), run
        self._weights = list(self.body.parameters())
        shares = [splits.of_client(run, user, clients) for user in range(clients)]
        self._data = [
            [tensor[share.rows].to(self._weights[0].device) for tensor in (share.inputs, share.labels)]
            for share in shares
        ]
        self.examples = self._data.__getitem__
        # With these, pfl gives its processes equal work.
        self.sizes = dict(enumerate(map(len, shares)))

    def train_user(self, user: int, number: int, examples: Any) -> float:
        run, losses = self._run, []
        shuffler = np.random.default_rng([run["seed"], user, number])
        for _ in range(run["local-epochs"]):
            order = torch.from_numpy(shuffler.permutation(len(examples[1])))
            batches = [tensor[order].split(run["batch-size"]) for tensor in examples]
            for images, labels in zip(*batches, strict=True):
                loss = cross_entropy(self.body(images), labels)
                gradients = torch.autograd.grad(loss, self._weights)
                with torch.no_grad():
                    torch._foreach_add_(self._weights, gradients, alpha=-run["learning-rate"])
                losses.append(loss.detach())
        return torch.stack(losses).mean().item()

    def result(self) -> None:
        """The benchmark has the app's server test nothing."""


class OwnTraining(FederatedAveraging):
    def simulate_one_user(self, model: Any, user_dataset: Any, central_context: Any) -> Any:
        self._start = model.get_parameters(getattr(self, "_start", None))
        number = central_context.current_central_iteration + 1
        loss = model.pytorch_model.train_user(int(user_dataset.user_id), number, user_dataset.raw_data)
        update = model.get_model_difference(self._start)
        model.set_parameters(self._start)
        return update, Metrics([("train-loss", Weighted(loss * len(user_dataset), len(user_dataset)))])


class Stopwatch(TrainingProcessCallback):
    def __init__(self) -> None:
        self.times = [time.monotonic()]

    def after_central_iteration(self, aggregate_metrics: Any, model: Any, *, central_iteration: int) -> Any:
        # Each process could test its share, and testing on one costs no more.
        if not torch.distributed.get_rank():
            model.pytorch_model.result()
        self.times.append(time.monotonic())
        return False, Metrics()


def main(app: str, run_config: str, clients: str, training: str) -> None:
    sys.path.insert(0, app)
    run, count = json.loads(run_config), int(clients)
    net = {"softmax": Softmax, "private-cnn": Cnn, "baselines": Baselines}[Path(app).name](run, count)
    users = FederatedDataset(
        lambda user: Dataset(net.examples(user), user_id=str(user)),
        get_user_sampler("minimize_reuse", list(range(count))),
        getattr(net, "sizes", None),
    )
    (OwnTraining if training == "own" else FederatedAveraging)().run(
        NNAlgorithmParams(run["num-server-rounds"], 10**9, count, None),
        SimulatedBackend(users, None, [WeightByDatapoints()]),
        PyTorchModel(net, torch.optim.SGD, torch.optim.SGD(net.parameters(), lr=1.0)),
        NNTrainHyperParams(
            local_num_epochs=run["local-epochs"],
            local_learning_rate=run["learning-rate"],
            local_batch_size=run["batch-size"],
        ),
        callbacks=[stopwatch := Stopwatch()],
        send_metrics_to_platform=False,
    )
    if not torch.distributed.get_rank():
        if isinstance(net, Softmax):
            np.savez("final_model.npz", weights=net.weights.detach(), bias=net.bias.detach())
        else:
            weights = {name: each.cpu() for name, each in net.body.state_dict().items()}
            torch.save(weights, "final_body.pt" if isinstance(net, Cnn) else "final_model.pt")
        Path("times").write_text("".join(f"{each}\n" for each in stopwatch.times))
    torch.distributed.barrier()
    # An ordinary exit now and then aborts in the group's threads, even after the group is destroyed.
    os._exit(0)


if __name__ == "__main__":
    main(*sys.argv[1:])
