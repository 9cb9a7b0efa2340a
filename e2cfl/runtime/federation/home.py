"""A host's folder for one federation. It runs under the host's own Python too."""

from __future__ import annotations

import os
from pathlib import Path

NODE_CONFIGS_VARIABLE = "E2CFL_NODE_CONFIGS"
BUNDLE_VARIABLE = "E2CFL_BUNDLE"
"""Names the folder of the app's copy. The runtime lies apart, to stay loaded when the app changes."""


class Home:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.runtime = Path(__file__).resolve().parents[2]
        self.bundle = folder / os.environ.get(BUNDLE_VARIABLE, "bundle")
        self.app = self.bundle / "app"
        self.app_file = self.bundle / "app.json"
        self.secrets = self.bundle / "secrets.json"
        self.authority = self.bundle / "ca.crt"
        self.tunnel_key = self.bundle / "tunnel.key"
        self.resumed_from = folder / "resume.zip"
        self.devices = folder / "devices.json"
        self.node_configs = folder / "node-configs.json"
        """The settings of this host's clients, and of no others."""
        self.data = folder / "data"
        self.data_record = folder / "data.json"
        self.notes = folder / "notes.jsonl"
        """What the latest prepare phase had to say."""
        self.keys = folder / "keys"
        self.standby = folder / "standby"
        self.server = Side(folder / "server")
        self.clients = Side(folder / "clients")


class Side:
    """What the latest run keeps on its server, or on a host of clients."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.logs = folder / "logs"
        self.order = folder / "order.json"
        self.closed = folder / "closed.json"
        """Exists once the controller has heard how the run ended, or has stopped it."""
        self.ready = folder / "ready.json"
        """Exists once the SuperLink knows the nodes' keys."""
        self.supervisor = folder / "supervisor.json"
        self.verdict = folder / "verdict.json"
        self.notes = folder / "notes.jsonl"
        self.events = folder / "events.jsonl"
        self.work = folder / "work"
