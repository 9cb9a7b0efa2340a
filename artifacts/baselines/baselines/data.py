"""The data set. To use your own, change `load`."""

import functools
import gzip
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from e2cfl_runtime.pytorch import Examples


def load(run: Mapping[str, Any], split: str) -> Examples:
    """Return all of the split "train" or "test". It is called for each client, so cache what you read."""
    return _fashion_mnist(run["data-dir"], split)


def preload(run: Mapping[str, Any]) -> None:
    """A simulation calls this before it starts its workers, which then share one copy."""
    load(run, "train")


@functools.cache
def _fashion_mnist(folder: str, split: str) -> Examples:
    """Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research), with pixels from 0 to 1."""
    prefix = "train" if split == "train" else "t10k"
    pixels = _read_bytes(Path(folder, f"{prefix}-images-idx3-ubyte.gz"), header_bytes=16)
    labels = _read_bytes(Path(folder, f"{prefix}-labels-idx1-ubyte.gz"), header_bytes=8)
    images = pixels.reshape(-1, 1, 28, 28) / np.float32(255)
    return Examples(torch.from_numpy(images), torch.from_numpy(labels.astype(np.int64)))


def _read_bytes(file: Path, header_bytes: int) -> np.ndarray:
    if not file.exists():
        raise FileNotFoundError(
            f"{file} is missing. Install Debian's dataset-fashion-mnist, or set `data-dir` to a folder "
            "with the four files of https://github.com/zalandoresearch/fashion-mnist"
        )
    return np.frombuffer(gzip.decompress(file.read_bytes()), np.uint8, offset=header_bytes)
