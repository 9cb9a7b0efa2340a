"""Results folders to one HTML page."""

import threading
from importlib import import_module


def load_in_background() -> None:
    """Import the report's libraries while a run waits for others, since matplotlib takes half a second."""
    threading.Thread(target=import_module, args=["e2cfl.reporting.drawing.figure"]).start()
