"""Trains by the run's method, tests after each round, and writes final_model.pt."""

import copy

import torch
from e2cfl_runtime.checkpoints import checkpointed
from e2cfl_runtime.pytorch import Examples
from flwr.app import ArrayRecord, Context, MetricRecord
from flwr.serverapp import Grid, ServerApp

from . import data, methods, model, splits

app = ServerApp()
_TEST_BATCH_SIZE = 500


@torch.no_grad()
def measure(network: torch.nn.Module, examples: Examples) -> dict[str, float]:
    device, loss, correct = next(network.parameters()).device, 0.0, 0
    for first in range(0, len(examples), _TEST_BATCH_SIZE):
        batch = slice(first, first + _TEST_BATCH_SIZE)
        rows = batch if examples.rows is None else examples.rows[batch]
        outputs, labels = network(examples.inputs[rows].to(device)), examples.labels[rows].to(device)
        loss += model.loss(outputs, labels).item() * len(labels)
        correct += (outputs.argmax(dim=1) == labels).sum().item()
    return {"accuracy": correct / len(examples), "loss": loss / len(examples)}


@app.main()
def main(grid: Grid, context: Context) -> None:
    run = context.run_config
    strategy = checkpointed(methods.named(run["method"]).strategy(run), every=run["checkpoint-every"])
    network = copy.deepcopy(model.first_model(run)).eval()
    test_set, validation_set = data.load(run, "test"), splits.for_validation(run)

    def evaluate(number: int, arrays: ArrayRecord) -> MetricRecord | None:
        if not run["test-every"] or number % run["test-every"]:
            return None
        network.load_state_dict(arrays.to_torch_state_dict())
        metrics = measure(network, test_set)
        if len(validation_set):
            metrics |= {f"val_{name}": value for name, value in measure(network, validation_set).items()}
        return MetricRecord(metrics)

    first = ArrayRecord(network.state_dict())
    result = strategy.start(grid, first, run["num-server-rounds"], run["deadline"], evaluate_fn=evaluate)
    torch.save(result.arrays.to_torch_state_dict(), "final_model.pt")
