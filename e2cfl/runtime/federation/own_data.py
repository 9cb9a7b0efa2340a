"""A host's clients' own settings and data, made ready before any of them trains."""

import shutil
from pathlib import Path

from ..common.client_data import Hashes, absolute_paths_in
from ..common.errors import RunError
from ..common.files import read, write
from ..protocol import DataOrder
from .home import Home


def check(home: Home, order: DataOrder) -> None:
    clients = {int(partition): each for partition, each in read(home.node_configs)["clients"].items()}
    if order.counts != read(home.node_configs)["counts"]:
        raise RunError(
            "The hosts have other numbers of clients than their settings were made for. "
            "Write CUDA_VISIBLE_DEVICES without a template, or set `clients_per_host` alone."
        )
    for folder in home.data.glob("*"):
        if int(folder.name) not in clients:
            shutil.rmtree(folder)
    for name in read(home.data_record).get("links", ()):
        if (home.app / name).is_symlink():
            (home.app / name).unlink()
    links = {name: path for each in clients.values() for name, path in each["links"].items()}
    write(home.data_record, {"links": list(links)})
    for name in sorted(links):
        link = home.app / name
        # A folder that is linked already holds it.
        if not link.exists():
            link.parent.mkdir(parents=True, exist_ok=True)
            link.unlink(missing_ok=True)
            link.symlink_to(links[name])
    hashes, found = Hashes(home.folder / "hashes.json"), []
    for partition, client in clients.items():
        sent = client["sent"]
        paths = {each: each for each in absolute_paths_in(client["config"]) if each not in sent.values()}
        for name, path in (sent | paths).items():
            found.append(hashes.describe(partition, name, Path(path).expanduser(), order.host))
    hashes.save()
    write(home.data_record, {"links": list(links), "data": found})
