"""Ways to deal examples out to clients, after NIID-Bench. Each returns every client's places in `labels`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

Shares = list[np.ndarray]
_MOST_DRAWS = 1000


def iid(labels: np.ndarray, clients: int, run: Mapping[str, Any], generator: np.random.Generator) -> Shares:
    return np.array_split(generator.permutation(len(labels)), clients)


def dirichlet(
    labels: np.ndarray, clients: int, run: Mapping[str, Any], generator: np.random.Generator
) -> Shares:
    """Each class is cut in Dirichlet shares. A client that has its even part of the data gets none."""
    classes = [generator.permutation(np.flatnonzero(labels == label)) for label in np.unique(labels)]
    for _ in range(_MOST_DRAWS):
        sizes, counts = np.zeros(clients, np.int64), []
        for rows in classes:
            has_room = sizes < len(labels) / clients
            count = np.zeros(clients, np.int64)
            count[has_room] = _dirichlet_counts(len(rows), has_room.sum(), run["alpha"], generator)
            counts.append(count)
            sizes += count
        if sizes.min() >= run["min-examples"]:
            pieces = [_cut(rows, count) for rows, count in zip(classes, counts, strict=True)]
            return [np.concatenate(own) for own in zip(*pieces, strict=True)]
    raise ValueError(
        f"None of {_MOST_DRAWS} draws gave each of the {clients} clients {run['min-examples']} examples. "
        "Lower `min-examples`, raise `alpha`, or use fewer clients."
    )


def some_labels(
    labels: np.ndarray, clients: int, run: Mapping[str, Any], generator: np.random.Generator
) -> Shares:
    """Client i has class i, counted round, and others at random. A class is cut evenly among its holders."""
    classes, wanted = np.unique(labels), run["labels-per-client"]
    if not 1 <= wanted <= len(classes):
        raise ValueError(f"`labels-per-client` is {wanted}; it must be from 1 to {len(classes)}")
    holders: dict[int, list[int]] = {}
    for client in range(clients):
        first = client % len(classes)
        others = generator.choice(np.delete(classes, first), wanted - 1, replace=False)
        for label in (classes[first], *others):
            holders.setdefault(label, []).append(client)
    pieces: list[Shares] = [[] for _ in range(clients)]
    for label, owners in holders.items():
        rows = generator.permutation(np.flatnonzero(labels == label))
        for client, piece in zip(owners, np.array_split(rows, len(owners)), strict=True):
            pieces[client].append(piece)
    return [np.concatenate(own) for own in pieces]


def quantity(
    labels: np.ndarray, clients: int, run: Mapping[str, Any], generator: np.random.Generator
) -> Shares:
    """The classes are mixed alike. Each client has `min-examples`, and a Dirichlet share of the rest."""
    least = run["min-examples"]
    if least * clients > len(labels):
        raise ValueError(
            f"{clients} clients cannot each have {least} of {len(labels)}. Lower `min-examples`."
        )
    counts = least + _dirichlet_counts(len(labels) - least * clients, clients, run["alpha"], generator)
    return _cut(generator.permutation(len(labels)), counts)


PARTITIONS = {"iid": iid, "dirichlet": dirichlet, "labels": some_labels, "quantity": quantity}


def _dirichlet_counts(total: int, parts: int, alpha: float, generator: np.random.Generator) -> np.ndarray:
    if not alpha > 0:
        raise ValueError(f"`alpha` is {alpha}; it must be above 0")
    ends = np.rint(np.cumsum(generator.dirichlet([alpha] * parts)) * total).astype(np.int64)
    return np.diff(ends, prepend=0)


def _cut(rows: np.ndarray, counts: np.ndarray) -> Shares:
    return np.split(rows, np.cumsum(counts)[:-1])
