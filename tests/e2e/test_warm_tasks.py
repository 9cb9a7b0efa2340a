"""Tasks that run in a Python kept on the host mean what they do under stock Ansible."""

import json
import os
import re
import stat

from tests.e2e.project import THREE_HOSTS, eventually

WORKFLOW = """
- hosts: cloud
  gather_facts: false
  environment: {OF_THE_PLAY: "it's"}
  prepare:
    - shell: |
        echo "seen $PWD $(umask) $(ulimit -n) $OF_THE_PLAY"
        echo "seen $(grep -E '^Sig(Blk|Ign)' /proc/self/status | xargs)"
        echo "seen $(env | cut -d = -f 1 | sort | xargs) $(cat) $(nproc)"
        echo "python $(ps -o ppid= $PPID)"
      register: first
    - {command: "true", args: {chdir: /srv}, environment: {OF_A_TASK: x}}
    - copy: {src: "{{ working_dir }}/old", dest: relative}
    - shell: |
        echo "seen $PWD [$OF_A_TASK] $(find relative -mmin -60 -printf %m)"
        echo "python $(ps -o ppid= $PPID)"
    - shell: nohup sleep 4321 >/dev/null 2>&1 &
    - debug: {msg: "seen {{ first | list | sort }}"}
  launch:
    - shell: echo "python $(ps -o ppid= $PPID)"; echo 'export OF_THE_LOGIN=1' >~/.bashrc
    - shell: echo "seen [$OF_THE_LOGIN]"; rm ~/.bashrc
    - shell: seq 900000 >large; touch -d 2001-01-01 large; chmod 550 large
  finalize:
    - fetch: {src: large, dest: "{{ working_dir }}/", flat: true}
- {hosts: cloud, finalize: [ping: ]}
"""
# ~/.bashrc reads a file that is made later, and which only a variable from elsewhere names.
LOGINS = """
- hosts: cloud
  gather_facts: false
  prepare:
    - shell: echo SITE=/opt/site >>~/.ssh/environment; echo '. "$SITE"/tools.sh 2>/dev/null' >~/.bashrc
    - shell: mkdir -p /opt/site; echo export TOOL=1 >/opt/site/tools.sh
    - shell: echo seen $TOOL $(umask); echo export TOOL=2 >/opt/site/tools.sh
    - shell: echo seen $TOOL $(umask); echo umask 077 >>/opt/site/tools.sh
    - shell: echo seen $TOOL $(umask); rm /opt/site/tools.sh
    - shell: echo seen $TOOL $(umask)
"""
FACTS = """
- {hosts: cloud, prepare: [ping: ]}
- {hosts: cloud, prepare: [debug: {msg: "first {{ ansible_system }}"}]}
- {hosts: cloud, prepare: [debug: {msg: "second {{ ansible_facts['system'] }}"}]}
- {hosts: cloud, prepare: [debug: {msg: "now {{ ansible_date_time.year }}"}]}
"""

# Ansible's forks keep each host's changes to a task from the others, and from later tasks.
TOGETHER = """
- hosts: all
  gather_facts: false
  strategy: STRATEGY
  prepare:
    - environment: {OWN: "{{ _self._id }}"}
      ignore_errors: true
      block:
        - {shell: "echo $OWN {{ item }}; exit 1", loop: [a, b], register: looped}
        - shell: "echo . >>tries; echo $OWN; test $(wc -l <tries) = 2"
          register: tried
          until: tried.rc == 0
          delay: 1
        - {shell: "echo $OWN", register: forked, timeout: 60}
    - {shell: "ps -o ppid= $PPID", register: before}
    - meta: reset_connection
    - {shell: "ps -o ppid= $PPID", register: after}
    - {my_ping: , register: own}
    - debug:
        msg: >-
          seen {{ looped.results | map(attribute='stdout') | join(' ') }} {{ tried.stdout }}
          {{ tried.attempts }} {{ forked.stdout }} {{ before.stdout != after.stdout }} {{ own.answer }}
"""
OWN_MODULE = """
from ansible.module_utils.basic import AnsibleModule
AnsibleModule({}).exit_json(answer="mine")
"""


def test_they_see_and_leave_what_stock_tasks_do(project):
    project.write(WORKFLOW)
    (project.artifacts / "old").touch(0o700)
    os.utime(project.artifacts / "old", (0, 0))
    # Without it, stock gives each task a terminal.
    project.environment["ANSIBLE_PIPELINING"] = "true"
    seen, pythons = [], []
    for options in ([], ["--stock-ansible"]):
        project.run(*options, "deploy")
        log = (project.results / "logs/cloud.server.1.1.log").read_text()
        fetched = project.results / "large"
        details = stat.S_IMODE(fetched.stat().st_mode), fetched.stat().st_mtime > 1.1e9, fetched.read_text()
        seen.append([*re.findall(r"(?m)^seen .*", log), details])
        pythons.append(len(set(re.findall(r"(?m)^python +\d+", log))))
        assert ("Gathering Facts" in log) == bool(options)
        project.on("cloud", "rm relative large; kill $(pgrep -xf 'sleep 4321')")
    assert seen[0] == seen[1] and "seen [1]" in seen[0]
    assert pythons == [1, 3]
    eventually(lambda: "python" not in project.on("all", "ps -e -o stat,args | grep -v ^Z"), 30)


def test_a_task_sees_the_login_of_stock_ansible_whichever_file_changed(project):
    project.write(LOGINS)
    for options in ([], ["--stock-ansible"]):
        project.run(*options, "deploy")
        log = (project.results / "logs/cloud.server.1.1.log").read_text()
        assert re.findall(r"(?m)^seen (.*)", log) == ["1 0022", "2 0022", "2 0077", "0022"]
        project.on("cloud", "rm ~/.bashrc")


def test_hosts_that_share_the_controllers_process_keep_their_own_values(project):
    project.write(
        "".join(TOGETHER.replace("STRATEGY", each).replace("tries", each) for each in ("linear", "free")),
        THREE_HOSTS,
    )
    (project.scenario / "library").mkdir()
    (project.scenario / "library/my_ping.py").write_text(OWN_MODULE)
    seen = re.findall(r"\| seen (.*)", project.run("deploy").stderr)
    expected = [f"{own} a {own} b {own} 2 {own} True mine" for own in ("1_1_1", "2_1_1", "2_1_2")]
    assert sorted(seen) == sorted(2 * expected)


def test_a_python_that_cannot_run_the_controllers_bytecode_gets_the_source(project):
    other = "import importlib.util, sys; importlib.util.MAGIC_NUMBER = b'old!'; exec(sys.argv[-1])"
    wrapper = {
        "dest": "/opt/python",
        "mode": "0755",
        "content": f'#!/bin/sh\nexec python3 -c "{other}" "$@"\n',
    }
    uses = [{"setup": {"gather_subset": "!all"}}, {"debug": {"msg": "{{ ansible_system }} it is"}}]
    play = {"hosts": "cloud", "gather_facts": False}
    named = {"vars": {"ansible_python_interpreter": "/opt/python"}}
    project.write(json.dumps([play | {"prepare": [{"copy": wrapper}]}, play | named | {"launch": uses}]))
    assert "Linux it is" in project.run("deploy").stderr
    project.write(json.dumps([play | {"vars": {"ansible_python_interpreter": "/opt/none"}, "launch": uses}]))
    assert "/opt/none: not found" in project.run("deploy", code=1).stderr


def test_facts_are_gathered_when_used_and_lasting_ones_once(project):
    output = project.write(FACTS).run("deploy").stderr
    assert "first Linux" in output and "second Linux" in output and "now 2" in output
    (_, prepare, *_) = project.manifest["phases"]
    names = [task["name"] for task in prepare["tasks"]]
    assert names == ["ping", "Gathering Facts", "debug", "debug", "Gathering Facts", "debug"]
