"""A secret reaches the tasks and the app, and neither the screen nor the results."""

import json
import os
import shlex
import signal

import pytest

from tests.e2e.flower import federation
from tests.e2e.project import eventually
from tests.flower.packages import write
from tests.test_credentials import HASHES, SECRET

TOKEN, PASSWORD = "hf_notARealToken12345", 'quo"te <&> pässword'
WORKFLOW = """
- hosts: cloud
  gather_facts: false
  environment: {HF_TOKEN: "{{ lookup('env', 'HF_TOKEN') }}"}
  launch:
    - name: Log in with hf_notARealToken12345
      shell: echo "token $HF_TOKEN" | tee /tmp/seen; printf %s "$HF_TOKEN" | wc -c >> /tmp/seen; sleep 3
    - debug: {msg: "{{ lookup('env', 'DB_PASSWORD') }} and {{ env_token }}"}
    - shell: printf "$HF_TOKEN%0490d\\n" 0; exit 1
  finalize:
    - fetch: {src: /tmp/seen, dest: "{{ working_dir }}/", flat: true}
"""


def assert_holds_no_secret(folder, *shown, others=()):
    texts = {file: file.read_text(errors="replace") for file in folder.rglob("*") if file.is_file()}
    for place, text in (texts | dict(enumerate(shown))).items():
        # The ends alone, since a line may be cut, and the middle escaped.
        assert not [part for part in (TOKEN[:8], TOKEN[-8:], "&> p", "&gt; p", *others) if part in text], (
            place
        )


def test_a_deployment_masks_secrets_everywhere(reports, project):
    project.write(WORKFLOW, workflow_env=f"one: {{token: {TOKEN}}}")
    (project.scenario / ".e2c_env").write_text(f"HF_TOKEN={TOKEN}\n")
    project.environment["DB_PASSWORD"] = PASSWORD
    done = project.run("deploy", "--app_conf", "one", "--destroy", code=1)
    assert_holds_no_secret(project.results, done.stdout, done.stderr)
    assert (project.results / "one" / "seen").read_text() == f"token MASKED_HF_TOKEN\n{len(TOKEN)}\n"
    assert "| MASKED_DB_PASSWORD and MASKED_HF_TOKEN" in done.stderr
    assert done.stderr.count("| token MASKED_HF_TOKEN") == 1
    assert "MASKED_HF_TOKEN" in (project.results / "report.html").read_text()
    assert project.manifest["status"] == "failed"
    assert TOKEN in (project.scenario / "workflow.yaml").read_text()


def test_a_killed_command_leaves_no_secret(project):
    finalize = [
        {"shell": f"echo {TOKEN} | tee /tmp/seen"},
        {"fetch": {"src": "/tmp/seen", "dest": "{{ working_dir }}/", "flat": True}},
        {"shell": "echo waiting; sleep 987"},
    ]
    project.write(json.dumps([{"hosts": "cloud", "gather_facts": False, "finalize": finalize}]))
    project.environment["HF_TOKEN"] = TOKEN
    deploy = project.start("deploy")
    eventually(lambda: "| waiting" in deploy.err())
    assert TOKEN not in (project.results / "logs/ansible.log").read_text()
    os.killpg(deploy.pid, signal.SIGKILL)
    eventually(lambda: not project.runs("e2cfl.results.secrets"))
    assert_holds_no_secret(project.results)
    assert (project.results / "seen").read_text() == "MASKED_HF_TOKEN\n"


# The URL's password is in no file or variable.
CARELESS_APP = """
import os
from e2cfl_runtime.checkpoints import checkpointed
Noting, Plain = lambda **options: checkpointed(Plain(**options)), Noting
print("token", os.environ["HF_TOKEN"])
open("token.txt", "w").write(os.environ["HF_TOKEN"] + " " + str(len(os.environ["HF_TOKEN"])))
"""
CARELESS_ERROR = """ValueError(f"{os.environ['HF_TOKEN']} {run['wandb-api-key']} db://:{'7Wp' * 3}@lab")"""


@pytest.mark.slow
def test_an_app_gets_its_secrets_and_no_other_credential_leaves_its_folder(reports, project):
    federation.write(project, outputs=["token.txt"], run_config={"rounds": 1, "fails": "1"})
    private = {name: SECRET[name] for name in (".env~", "deploy", "kaggle (1).json", "pip.ini", "scw.yaml")}
    write(project.artifacts, {name: text for name, (text, _) in private.items()})
    write(project.artifacts, {".env": f"HF_TOKEN={TOKEN}\n"})
    edits = {
        "pyproject.toml": ("rounds = 2", f'rounds = 2\nwandb-api-key = "{HASHES[2]}"'),
        "probe/client_app.py": ('ValueError("the client\'s data is mouldy")', CARELESS_ERROR),
        "probe/server_app.py": ("@app.main()", f"{CARELESS_APP}@app.main()"),
    }
    for name, (old, new) in edits.items():
        write(project.artifacts, {name: (project.artifacts / name).read_text().replace(old, new)})
    with (project.artifacts / "pyproject.toml").open("a") as file:
        file.write('[tool.e2cfl]\nsecrets = ["HF_TOKEN"]\n')
    project.environment["TARGET_KEY"] = "partition"
    values = [value for _, value in private.values()]
    options = ["--python", federation.flower_python("1.42.0"), "--run-config", 'rounds=1 fails="1"']

    for command in (["simulate", "--clients", 2, *options], ["deploy"]):
        done = project.run(*command, seconds=federation.PATIENCE)
        results = project.folder / done.stdout.strip()
        assert_holds_no_secret(results, done.stderr, others=[*values, HASHES[2], "7Wp7Wp"])
        assert (results / "token.txt").read_text() == f"MASKED_HF_TOKEN {len(TOKEN)}"
        assert "MASKED_HF_TOKEN MASKED_wandb_api_key db://:MASKED_PASSWORD@lab" in done.stderr
        assert (results / "flower/checkpoint.zip").exists()
        assert "partition" in json.loads((results / "metrics.jsonl").read_text())["train"]["metrics"]
        source = "probe/client_app.py"
        assert (results / "inputs/artifacts" / source).read_text() == (project.artifacts / source).read_text()

    logs = project.run("logs", "--lines", 999).stdout
    assert "MASKED_HF_TOKEN" in logs and TOKEN not in logs
    patterns = shlex.join(word for value in values for word in ("-e", value))
    assert project.on("all", f"grep -rlF {patterns} /var/tmp/e2cfl-root; test $? = 1") == ""
