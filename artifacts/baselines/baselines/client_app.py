"""Trains one client by the run's method."""

from flwr.app import ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from . import methods
from .client import Client, Update

app = ClientApp()


def plain_sgd(client: Client) -> Update:
    trained = client.train()
    return Update(trained.weights, trained.loss)


@app.train()
def train(message: Message, context: Context) -> Message:
    method, client = methods.named(context.run_config["method"]), Client(message, context)
    update = getattr(method, "train", plain_sgd)(client)
    examples = len(client.examples)
    # A client with no examples has no loss, and NaN would spoil the mean even with a weight of 0.
    metrics = {"num-examples": examples, "train-loss": update.loss if examples else 0.0, **update.metrics}
    content = RecordDict({"arrays": ArrayRecord(dict(update.arrays)), "metrics": MetricRecord(metrics)})
    return Message(content, reply_to=message)
