"""The parts that need no real Flower. Each runs in a process of its own, as it changes that process."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from e2cfl.runtime.common.app.code import AppCode
from e2cfl.runtime.common.processes import preloading

CHECKOUT = Path(__file__).parents[3]


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def python(folder, *arguments):
    environment = {**os.environ, "PYTHONPATH": f"{folder}:{CHECKOUT}", "LD_LIBRARY_PATH": str(folder)}
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=60)


def preload(folder, *names):
    code = f"print(preloading.preload([(name, []) for name in {names}], ['left_out']))"
    done = python(folder, "-c", f"from e2cfl.runtime.common.processes import preloading; {code}")
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_an_unseen_flower_runs_as_it_ships(tmp_path):
    files = {
        "flwr-9.1.0.dist-info/METADATA": "Name: flwr\nVersion: 9.1.0\n",
        "flwr-9.1.0.dist-info/entry_points.txt": "[console_scripts]\nflower-superlink = future:main\n",
        "future.py": "import json, sys\ndef main():\n    print(json.dumps(sys.argv))\n    return 7\n",
    }
    write(tmp_path, files)
    done = python(tmp_path, "-m", "e2cfl.runtime.federation.program", "superlink", "--app", "x")
    assert (done.returncode, json.loads(done.stdout), done.stderr) == (
        7,
        ["flower-superlink", "--app", "x"],
        "",
    )


def test_a_speed_up_that_does_not_match_is_undone_and_says_so(tmp_path):
    utilities = "def pull_objects(*, initial_backoff=1, backoff_cap=10, max_tries_per_object=500): ..."
    files = {
        "flwr-1.42.9.dist-info/METADATA": "Name: flwr\nVersion: 1.42.9\n",
        "flwr/supercore/inflatable/inflatable_utils.py": utilities,
        "check.py": """
from e2cfl.runtime.common.flower_release import speed_up
from flwr.supercore.inflatable.inflatable_utils import pull_objects
speed_up("clientapp")
print(pull_objects.__kwdefaults__["initial_backoff"])
""",
    }
    write(tmp_path, files)
    done = python(tmp_path, "-m", "check")
    assert done.stdout == "1\n" and "'clientapp' does not match" in done.stderr and "Array" in done.stderr


def test_a_library_that_cannot_be_kept_for_the_forks_is_named(tmp_path):
    write(tmp_path, {"busy.py": "import threading\nthreading.Timer(0.5, int).start()\n"})
    program = (
        "from e2cfl.runtime.common.processes import preloading as p; p.preload_or_restart([('busy', [])])"
    )
    done = python(tmp_path, "-c", program)
    assert done.returncode == 0 and done.stderr.count("e2cfl: busy starts a thread") == 1


def named_by(folder):
    return preloading.named_by(AppCode(str(folder), "mine.server:app", "mine.client:app", ["src", "."]))


APP = {
    "src/mine/client.py": "import torch.nn\nfrom . import task\ndef later():\n    import datasets\n",
    "src/mine/task.py": "from transformers import AutoModel\nimport mine.client\n",
    "src/mine/server.py": "import matplotlib\n",
}


def test_only_the_client_apps_libraries_are_imported_early(tmp_path):
    write(tmp_path, APP)
    assert named_by(tmp_path) == [("torch.nn", []), ("transformers", ["AutoModel"])]


@pytest.mark.parametrize(
    "source", ["os.environ['KERAS_BACKEND'] = 'jax'", "sys.path.insert(0, 'vendored')", "def ("]
)
def test_nothing_is_imported_early_for_an_app_that_sets_variables_or_is_broken(tmp_path, source):
    write(tmp_path, {**APP, "src/mine/task.py": source})
    assert named_by(tmp_path) == []


def test_forks_draw_other_noise_from_a_librarys_generator_unless_it_has_a_seed(tmp_path):
    library = "from numpy.random import default_rng\nfree, seeded = default_rng(), default_rng(1)"
    program = """
import os
from e2cfl.runtime.common.processes import preloading
preloading.preload([("noise", [])], [])
import noise
for _ in range(2):
    if not os.fork():
        preloading.reseed()
        print(noise.free.random(), noise.seeded.random(), flush=True)
        os._exit(0)
    os.wait()
"""
    write(tmp_path, {"noise.py": library})
    first, second = (line.split() for line in python(tmp_path, "-c", program).stdout.splitlines())
    assert first[0] != second[0] and first[1] == second[1]


def test_a_library_that_starts_a_thread_is_named(tmp_path):
    thread = "import threading, time\nthreading.Thread(target=time.sleep, args=[60], daemon=True).start()"
    write(tmp_path, {"busy.py": thread, "left_out.py": thread, "broken.py": "1 / 0"})
    assert preload(tmp_path, "csv", "broken", "absent", "left_out") == "None"
    assert preload(tmp_path, "csv", "busy") == "busy"


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler for the stand-in driver")
def test_a_library_that_starts_cuda_is_named(tmp_path):
    files = {
        "driver.c": "int code = 3; int cuInit() { return code = 0; } int cuCtxGetCurrent() { return code; }",
        "polite.py": "import ctypes\ndriver = ctypes.CDLL('libcuda.so.1')",
        "eager.py": "import polite\npolite.driver.cuInit()",
    }
    write(tmp_path, files)
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-olibcuda.so.1", "driver.c"], cwd=tmp_path, check=True, timeout=60
    )
    assert preload(tmp_path, "polite", "eager") == "eager"


def test_the_fork_server_leaves_out_an_unsafe_library(tmp_path):
    files = {
        "flwr-1.42.0.dist-info/METADATA": "Name: flwr\nVersion: 1.42.0\n",
        "flwr-1.42.0.dist-info/entry_points.txt": "[console_scripts]\nflwr-clientapp = client:main\n",
        "client.py": """
import os
def main():
    import busy, calm
    print(busy.BY == os.getpid(), calm.BY == os.getpid())
""",
        "calm.py": "import os\nBY = os.getpid()",
        "busy.py": "import os, threading\nBY = os.getpid()\nthreading.Timer(0.5, int).start()",
        "node.py": """
from e2cfl.runtime.speedups.client_forks import ClientForks
forks = ClientForks("")
for _ in range(3):
    forks.prepare()
    forks.launch(["flwr-clientapp"])
    assert forks.wait(30)
""",
    }
    write(tmp_path, files)
    done = python(tmp_path, "-m", "node")
    assert done.stdout.splitlines() == ["True True", "True False", "True False"], done.stderr
