"""Trains one client, in an ordinary loop."""

import copy
import math

import torch

from .step import gradients_of, take_step
from .task import Task, Trained


def train_alone(task: Task) -> Trained:
    sgd, examples, correction, device = task.sgd, task.examples, task.correction, task.device
    # The caller's model serves other clients too.
    model = copy.deepcopy(task.model).train()
    model.load_state_dict(task.weights)
    parameters = {name: each for name, each in model.named_parameters() if each.requires_grad}
    momenta = {name: torch.zeros_like(each) for name, each in parameters.items() if sgd.momentum}
    own_tensors = {name: each.to(device) for name, each in correction.tensors.items()} if correction else {}
    losses, sizes = [], []
    for order in task.shuffled_rows():
        rows = torch.from_numpy(order).to(examples.inputs.device)
        for first in range(0, len(rows), sgd.batch_size):
            batch = rows[first : first + sgd.batch_size]
            inputs = examples.inputs.index_select(0, batch).to(device)
            labels = examples.labels.index_select(0, batch).to(device)
            loss = task.loss(model(inputs), labels)
            gradients = gradients_of(loss, parameters)
            with torch.no_grad():
                if correction:
                    corrected = correction.function(parameters, gradients, own_tensors, **correction.numbers)
                    gradients = dict(corrected)
                take_step(sgd, parameters, gradients, momenta)
            losses.append(loss.detach())
            sizes.append(len(batch))
    mean_loss = math.nan
    if losses:
        mean_loss = float(torch.stack(losses).cpu().double() @ torch.tensor(sizes).double()) / sum(sizes)
    weights = {name: each.cpu() for name, each in model.state_dict().items()}
    return Trained(weights, mean_loss, task.steps)
