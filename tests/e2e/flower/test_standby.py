"""Libraries stay loaded between runs, and no run meets a library that is out of date."""

import json

import pytest
import yaml

from tests.e2e.flower.federation import AT_WORK, GATE, SERVER, metrics, until_round_two, write
from tests.e2e.project import eventually

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]

CLIENT = "edge.client.1.1"
STANDBY = "pgrep -x -r S,R,D,T e2cfl-standby"
LIBRARY = """\
import os, pathlib, uuid
settings = pathlib.Path("/opt/settings")
try:
    text = settings.read_text()
except FileNotFoundError:
    text = None
STATE = {"load": uuid.uuid4().hex, "release": 1, "settings": text, "uses": 0}
STATE |= {name: os.environ.get(name) for name in ("COLOUR", "APP_TOKEN")}
"""
RESTLESS = "import threading\nthreading.Thread(target=threading.Event().wait, daemon=True).start()"
USE = """
import json, numpy, pathlib, witness
witness.STATE["uses"] += 1
seen = witness.STATE | {"edit": %d, "noise": numpy.random.random()}
pathlib.Path("/tmp/seen.json").write_text(json.dumps(seen))
"""


class Lab:
    """A server and a client, whose apps tell what they find in an installed library."""

    def __init__(self, project):
        self.project, self.edits = project, 0
        self.environment = {"PYTHONPATH": "/opt/libraries", "COLOUR": "red"}
        self.write()
        project.run("layers-services")
        self.install("witness.py", LIBRARY)

    def install(self, name, text):
        self.project.on("all", f"mkdir -p /opt/libraries; cat >/opt/libraries/{name} <<'E'\n{text}\nE")

    def write(self, more="", **settings):
        settings["run_config"] = {"rounds": 1} | settings.get("run_config", {})
        project, self.edits = write(self.project, hosts=1, **settings), self.edits + 1
        (entry,) = yaml.safe_load((project.scenario / "workflow.yaml").read_text())
        (project.scenario / "workflow.yaml").write_text(
            yaml.safe_dump([entry | {"environment": self.environment}])
        )
        additions = dict.fromkeys(["probe/server_app.py", "probe/client_app.py"], USE % self.edits + more)
        for name, text in (additions | {"pyproject.toml": '[tool.e2cfl]\nsecrets = ["APP_TOKEN"]\n'}).items():
            with (project.artifacts / name).open("a") as file:
                file.write(text)

    def deploy(self, more="", **settings):
        """Return what the ServerApp and the ClientApp saw. Each run has an app of its own."""
        self.write(more, **settings)
        self.project.run("deploy")
        lines = sorted(self.project.on("all", "cat /tmp/seen.json; echo").splitlines())
        seen = [json.loads(line[line.index("{") :]) for line in lines]
        assert [(each["edit"], each["uses"]) for each in seen] == [(self.edits, 1)] * 2
        return seen

    def logs(self):
        files = ("run.log", f"supernode-{CLIENT}-0.log")
        return [(self.project.results / "flower" / name).read_text() for name in files]


def values(seen, key):
    return [each[key] for each in seen]


def test_libraries_stay_loaded_until_something_that_they_rest_on_changes(project):
    lab = Lab(project)
    first, second = lab.deploy(), lab.deploy()
    assert values(first, "load") == values(second, "load")
    assert len({*values(first + second, "noise")}) == 4
    assert project.on("all", AT_WORK) == ""
    assert project.on(CLIENT, "stat -c %a /var/tmp/e2cfl-root/*/standby") == "700\n"

    lab.environment["COLOUR"] = "blue"
    assert values(lab.deploy(), "COLOUR") == ["blue"] * 2
    project.environment["APP_TOKEN"] = "a-new-secret-4711"
    assert values(lab.deploy(), "APP_TOKEN") == ["a-new-secret-4711"] * 2
    lab.install("witness.py", LIBRARY.replace('"release": 1', '"release": 22'))
    assert values(lab.deploy(), "release") == [22] * 2
    assert all("again: /opt/libraries/witness.py has changed" in log for log in lab.logs())
    project.on("all", "printf fast >/opt/settings")
    before = lab.deploy()
    assert values(before, "settings") == ["fast"] * 2
    # This app sets a variable before it imports the library.
    lab.write()
    for name in ("server_app.py", "client_app.py"):
        file = project.artifacts / "probe" / name
        file.write_text(f"import os\nos.environ['COLOUR'] = 'green'\n{file.read_text()}")
    project.run("deploy")
    assert project.on("all", "cat /tmp/seen.json").count('"green"') == 2

    assert len(project.on("all", STANDBY).splitlines()) == 2
    lab.deploy(keep_loaded=0)
    assert project.on("all", f"{STANDBY}; true") == ""


def test_a_run_does_without_its_standby_process_and_an_idle_one_ends(project):
    lab = Lab(project)
    lab.write(run_config={"gate": GATE, "rounds": 2})
    deploy = until_round_two(project.start("deploy"))
    project.on("all", f"kill -KILL $({STANDBY}); touch {GATE}")
    project.finish(deploy)
    assert [each["train"]["answered"] for each in metrics(project)] == [1, 1]

    project.on("all", "cd /var/tmp/e2cfl-root/*/ && rm -r standby && touch standby")
    lab.deploy()
    assert all("e2cfl: the libraries cannot be kept loaded" in log for log in lab.logs())
    project.on("all", "rm /var/tmp/e2cfl-root/*/standby")

    lab.install(
        "restless.py",
        RESTLESS,
    )
    lab.deploy("import restless\n")
    assert all("restless starts a thread or CUDA" in log for log in lab.logs())
    assert len(project.on(SERVER, STANDBY).split()) == 1

    lab.install("clashing.py", "import helpers")
    lab.install("helpers.py", "")
    (project.artifacts / "helpers.py").write_text("OURS = True")
    lab.write()
    with (project.artifacts / "probe/server_app.py").open("a") as file:
        file.write("import clashing\nfrom helpers import OURS\n")
    project.run("deploy")
    assert "helpers would hide the app's own" in lab.logs()[0]

    # One that hangs is left behind.
    project.on(CLIENT, f"kill -STOP $({STANDBY})")
    lab.deploy(keep_loaded=1)
    assert "again: timed out" in lab.logs()[1]
    project.on(CLIENT, "kill -CONT $(pgrep -x -r T e2cfl-standby)")
    eventually(lambda: project.on("all", f"{STANDBY}; true") == "", 30)
    assert project.on("all", AT_WORK) == ""
