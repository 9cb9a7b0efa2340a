"""How much of a Slurm job's time goes into trials, for `sweep --detach` and for a batch script with `xargs`.

    python benchmarks/busy_slots.py [--quick]

It starts the cluster of `e2cfl local-slurm`. Each trial computes for 10 s, and a job has two slots. `busy` is
the time of the trials over the slots' time, from the job's start to its end. `first` is a user's first job,
which also installs the libraries. `computing` counts only those 10 s of a trial, and not Flower's start.
`ratio` is our `computing` over that of the script, which runs the bare computation and keeps no results.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from datetime import datetime
from pathlib import Path

import yaml

SLOTS, TRIAL_SECONDS = 2, 10
WORK = f"import time\nend = time.monotonic() + {TRIAL_SECONDS}\nwhile time.monotonic() < end: pass\n"
PROJECT = """
[project]
name = "busy"
version = "1.0.0"
dependencies = ["flwr==1.42.0"]
[tool.flwr.app.components]
serverapp = "busy:server"
clientapp = "busy:client"
"""
APP = f"""
from e2cfl_runtime.metrics import log_metrics
from flwr.clientapp import ClientApp
from flwr.serverapp import ServerApp
client, server = ClientApp(), ServerApp()
@server.main()
def main(grid, context):
    exec({WORK!r}, {{}})
    log_metrics(accuracy=1)
"""


def e2cfl(folder: Path, *arguments: str) -> str:
    variables = os.environ | {"E2C_STATE_DIR": str(folder / "state")}
    command = [sys.executable, "-m", "e2cfl", *arguments]
    done = subprocess.run(command, cwd=folder, env=variables, capture_output=True, text=True, timeout=3600)
    if done.returncode:
        sys.exit(done.stderr)
    return done.stdout


def on_login(block: dict[str, str], script: str) -> str:
    command = ["ssh", "-F", block["ssh_config"], block["login"], "bash"]
    return subprocess.run(
        command, input=script, capture_output=True, text=True, check=True, timeout=3600
    ).stdout


def seconds_of_last_job(block: dict[str, str]) -> int:
    listing = on_login(block, "SLURM_TIME_FORMAT=%s squeue -h -t COMPLETED -S i -O StartTime,EndTime")
    start, end = map(int, listing.splitlines()[-1].split())
    return end - start


def detached(folder: Path, block: dict[str, str], trials: int, name: str) -> dict[str, float]:
    study = {"app": "app", "clients": 1, "seeds": list(range(trials)), "simulate": {"run_on": "hosts"}}
    (folder / "study.yaml").write_text(yaml.safe_dump(study))
    e2cfl(folder, "sweep", "study.yaml", "--detach", "-o", name)
    # `wait` would draw the report again and again, on the same two cores.
    while on_login(block, "squeue -h"):
        time.sleep(10)
    e2cfl(folder, "wait", name)
    manifests = [json.loads(file.read_text()) for file in (folder / name).glob("trials/*/*/manifest.json")]
    spans = [
        datetime.fromisoformat(each["finished"]) - datetime.fromisoformat(each["started"])
        for each in manifests
    ]
    job = seconds_of_last_job(block)
    busy = sum(each.total_seconds() for each in spans) / (SLOTS * job)
    return {
        "job_seconds": job,
        "busy": round(busy, 3),
        "computing": round(trials * TRIAL_SECONDS / (SLOTS * job), 3),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true")
    trials = 8 if parser.parse_args().quick else 32
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        block = yaml.safe_load(e2cfl(folder, "local-slurm"))["slurm"]
        try:
            hosts = {"environment": {"slurm": block | {"cpus": SLOTS}}}
            hosts["layers"] = [{"name": "cluster", "services": [{"name": "Node"}]}]
            files = {
                "app/pyproject.toml": PROJECT,
                "app/busy.py": APP,
                "hosts/layers_services.yaml": yaml.safe_dump(hosts),
            }
            for path, text in files.items():
                (folder / path).parent.mkdir(exist_ok=True)
                (folder / path).write_text(text)
            figures = {each: detached(folder, block, trials, each) for each in ("first", "later")}
            loop = f"seq {trials} | xargs -P {SLOTS} -n 1 python3 work.py"
            on_login(
                block,
                f"cat >work.py <<'END'\n{WORK}END\nsbatch --wait -c {SLOTS} -o /dev/null --wrap '{loop}'",
            )
            job = seconds_of_last_job(block)
        finally:
            e2cfl(folder, "local-slurm", "--stop")
    figures["script"] = {"job_seconds": job, "computing": round(trials * TRIAL_SECONDS / (SLOTS * job), 3)}
    ratio = round(figures["later"]["computing"] / figures["script"]["computing"], 3)
    print(json.dumps({"trials": trials, **figures, "ratio": ratio}))


if __name__ == "__main__":
    main()
