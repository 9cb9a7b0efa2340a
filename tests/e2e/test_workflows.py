"""Workflows keep Ansible's and E2Clab's meaning on real hosts."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

from tests.e2e.project import THREE_HOSTS

REPORT = """
            - copy:
                dest: "{{ working_dir }}/{{ inventory_hostname }}.json"
                content: "{{ report | to_json }}"
              delegate_to: localhost
"""


def test_every_variable_and_grouping(project):
    project.write(
        """
        - hosts: trainer
          depends_on:
            - {service_selector: cloud.server.*, prefix: server}
            - {service_selector: edge, prefix: ids, grouping: asarray}
            - {service_selector: edge, prefix: peer, grouping: aggregate}
            - {service_selector: all, prefix: me, grouping: address_match}
          vars:
            report: "{{ [_self, server, ids, peer1_2._id, me._id, ansible_hostname, app_conf, env_rounds,
                         current_repeat, scenario_dir, artifacts_dir] }}"
          finalize:"""
        + REPORT,
        THREE_HOSTS,
        workflow_env="short: {rounds: 1}\nlong: {rounds: 9}",
    )
    project.run("deploy", "--app_conf", "short,long", "--destroy")
    own, server, *rest = json.loads((project.results / "long" / "edge.client.1.2.json").read_text())
    assert own == {
        **{"_id": "2_1_2", "layer_id": "2", "service_id": "1", "machine_id": "2"},
        **dict.fromkeys(["__address__", "url", "__address4__", "url4"], "10.203.0.13"),
        **{"__address6__": "fde2:cf1::13", "url6": "[fde2:cf1::13]"},
        **{"gateway": "10.203.0.1", "__g5k_ipv6_address__": "edge-client-1-2-ipv6"},
    }
    assert (server["_id"], server["url6"]) == ("1_1_1", "[fde2:cf1::11]")
    folders = [str(project.scenario), str(project.artifacts)]
    assert rest == [["211", "212"], "2_1_2", "2_1_2", "edge-client-1-2", "long", 9, 1, *folders]
    assert json.loads((project.results / "short" / "edge.client.1.1.json").read_text())[6:8] == ["short", 1]


def test_rescue_async_includes_and_entries_that_share_nothing(project):
    project.write(
        """
        - hosts: cloud
          gather_facts: false
          launch:
            - set_fact: {colour: red}
            - block: [{command: "false"}, {command: touch /tmp/skipped}]
              rescue: [{command: touch /tmp/rescued}]
            - {command: "false", ignore_errors: true}
            - {shell: sleep 1; touch /tmp/async, async: 60, poll: 1}
            - include_tasks: more.yaml
            - {shell: "printf 'hid%s' den; sleep 3", no_log: true}
          finalize:
            - block: [{command: "false"}, {command: touch /tmp/skipped}]
              rescue: [{command: touch /tmp/rescued-late}]
        - hosts: cloud
          gather_facts: false
          vars: {colour: blue}
          launch:
            - command: touch /tmp/{{ colour }}
        """,
        more="- command: touch /tmp/included",
    )
    output = project.run("deploy").stderr
    assert project.files_in_tmp("cloud") == ["async", "blue", "included", "rescued", "rescued-late"]
    statuses = [
        task["hosts"]["cloud.server.1.1"]["status"] for task in project.manifest["phases"][2]["tasks"][:4]
    ]
    assert statuses == ["ok", "rescued", "changed", "ignored"]
    assert "hidden" not in output + "".join(log.read_text() for log in project.results.glob("logs/*"))


def test_a_path_with_spaces_accents_and_shell_characters(new_project):
    project = new_project('l\'été à Rennes, 100% $(touch injected) {{ 1 }}: "ok"')
    project.write(
        """
        - hosts: périphérie.*
          gather_facts: false
          prepare:
            - copy: {src: "{{ working_dir }}/", dest: /tmp/app/}
          launch:
            - shell: cat /tmp/app/* > /tmp/out
          finalize:
            - fetch: {src: /tmp/out, dest: "{{ working_dir }}/"}
        """,
        """
        environment: {job_name: "a; touch injected", local: {egress: false}}
        layers: [{name: Périphérie, services: [{name: Client}]}]
        """,
    )
    (project.artifacts / "donnée 1.txt").write_text("salut\n")
    assert project.run("deploy").stdout == project.run("get-output-dir").stdout == f"{project.results}\n"
    assert (project.results / "périphérie.client.1.1" / "tmp" / "out").read_text() == "salut\n"
    assert project.on("périphérie", "cat /tmp/out") == "salut\n"
    assert not list(project.folder.parent.rglob("injected"))
    project.assert_destroy_leaves_nothing()


def test_synchronize_goes_through_the_deployments_ssh_configuration(new_project):
    project = new_project("un été").write(
        """
        - hosts: cloud
          gather_facts: false
          prepare:
            - synchronize: {src: "{{ working_dir }}/", dest: /tmp/app/}
          finalize:
            - ansible.posix.synchronize: {mode: pull, src: /tmp/app/, dest: "{{ working_dir }}/back/"}
        """
    )
    (project.artifacts / "data").write_text("there and back")
    project.run("deploy", "--destroy")
    assert (project.results / "back" / "data").read_text() == "there and back"


def test_the_manifest_and_the_kept_playbooks(project):
    project.write("- hosts: cloud\n  launch:\n    - name: Count\n      shell: sleep 1; echo x >> /tmp/runs\n")
    (project.artifacts / "app.py").write_text("pass\n")
    project.run("deploy")
    manifest = project.manifest
    assert (manifest["format"], manifest["status"]) == (1, "succeeded")
    assert [(host["name"], host["provider"]) for host in manifest["hosts"]] == [("cloud.server.1.1", "local")]
    launch = next(phase for phase in manifest["phases"] if phase["name"] == "launch")
    assert [(task["name"], task["line"]) for task in launch["tasks"]] == [("Count", 3)]
    assert launch["seconds"] > launch["tasks"][0]["seconds"] >= 1
    assert manifest["versions"]["ansible-core"].startswith("2.17.")
    inputs = {entry["path"]: entry for entry in manifest["inputs"]}
    assert inputs["app.py"]["sha256"] == hashlib.sha256(b"pass\n").hexdigest()
    copy = project.results / inputs["workflow.yaml"]["copied_to"]
    assert copy.read_bytes() == (project.scenario / "workflow.yaml").read_bytes()

    by_hand = [Path(sys.executable).with_name("ansible-playbook"), "-i", "inventory.yml", "launch.yml"]
    subprocess.run(
        by_hand, cwd=project.results / "ansible", stdin=subprocess.DEVNULL, capture_output=True, check=True
    )
    assert project.on("cloud", "cat /tmp/runs") == "x\nx\n"


COUNTS_RUNS = """
- hosts: cloud
  gather_facts: false
  prepare:
    - shell: echo prepare {{ current_repeat }} >> /tmp/runs
  launch:
    - shell: echo launch {{ app_conf | default('') }} >> /tmp/runs
  finalize:
    - fetch: {src: /tmp/runs, dest: "{{ working_dir }}/", flat: true}
"""


def test_repeats_share_their_hosts_unless_each_destroys_them(project):
    project.write(COUNTS_RUNS)
    for options, last in [(["--destroy"], ["prepare 2"]), ([], ["prepare 1", "prepare 2"])]:
        folders = project.run("deploy", "--repeat", "1", *options).stdout.splitlines()
        assert len(set(folders)) == 2
        assert [trial["series"] for trial in project.manifest["trials"]] == [Path(folders[0]).name]
        assert [
            line for line in Path(folders[1], "runs").read_text().splitlines() if "prepare" in line
        ] == last


def test_phases_run_singly_from_the_workflow_as_it_is_now(project):
    project.write(COUNTS_RUNS)
    assert "nothing is deployed" in project.run("workflow", "prepare", code=1).stderr
    project.run("layers-services")
    project.run("network")
    project.run("workflow", "prepare")
    project.write(COUNTS_RUNS.replace("echo launch", "exit 1; echo"))
    project.run("workflow", "scenario", "launch", "--app_conf", "a", code=1)
    assert project.manifest["status"] == "failed"
    project.write(COUNTS_RUNS)
    project.run("workflow", "launch", "--app_conf", "a,b", "--finalize")
    assert (project.results / "a" / "runs").read_text() == "prepare 1\nlaunch a\n"
    (project.results / "b" / "runs").unlink()
    project.run("finalize", "--destroy")
    assert (project.results / "b" / "runs").read_text() == "prepare 1\nlaunch a\nlaunch b\n"
    assert project.manifest["status"] == "succeeded"
    project.assert_nothing_is_left()


def test_scenarios_by_name_with_options_from_the_environment(project):
    for name in ("one", "two"):
        project.scenario = project.folder / "all" / name
        project.write("- {hosts: cloud, gather_facts: false, launch: [{debug: {msg: chatter}}]}")
    (project.folder / "all" / ".e2c_env").write_text(
        "export E2C_DEPLOY_DESTROY=true\nE2C_MUTE_ANSIBLE='true'\n"
    )
    result = project.run("deploy", "all", "--scenarios_name", "two,one", "--pause", input="\n\n")
    assert [Path(line).parent.name for line in result.stdout.splitlines()] == ["two", "one"]
    assert result.stderr.count("Press Enter") == 2
    assert "chatter" not in result.stderr
    project.assert_nothing_is_left()
