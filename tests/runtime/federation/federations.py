"""Real federations of the probe app, over TLS and IPv6, with a key for each node."""

import contextlib
import shutil
from pathlib import Path

from benchmarks.federation import Federation

PROBE = Path(__file__).with_name("probe")


@contextlib.contextmanager
def secure_federation(python, folder, *, stock=False):
    with Federation(python, folder, stock=stock, host="::1") as federation:
        # Flower then logs each request for an object.
        federation.variables["FLWR_LOG_LEVEL"] = "DEBUG"
        # Installed libraries, as far as the app can tell.
        for name in ("witness", "late_witness"):
            (folder / f"runtime/{name}.py").write_text("import os, numpy.random\nIMPORTED_BY = os.getpid()\n")
        federation.start_securely(PROBE, 2)
        yield federation


def changed_probe(folder, file, *replacements):
    app = shutil.copytree(PROBE, folder / "app")
    for old, new in replacements:
        text = (app / file).read_text()
        assert old in text
        (app / file).write_text(text.replace(old, new))
    return app
