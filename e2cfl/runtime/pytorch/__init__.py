"""Local training with SGD, for a ClientApp to import. A simulation trains many clients in one operation."""

from .task import Correction, Examples, Sgd, Tensors, Trained
from .training import train

__all__ = ["Correction", "Examples", "Sgd", "Tensors", "Trained", "train"]
