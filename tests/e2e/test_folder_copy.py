"""A folder's `copy` against stock Ansible's: each case runs both ways, twice, from the same start."""

import json
import re

import yaml

TREE = {"a.txt": "a", "run it.sh": "#!/bin/sh", "deep/er/é {{ x }}.txt": "b"}
OLD = (
    "mkdir -p dest/deep && echo old >dest/a.txt && printf '#!/bin/sh' >'dest/run it.sh' && chmod 600 dest/*.*"
)
# Name: the arguments, a script that prepares the folder, and how many files each of two runs sends.
CASES = {
    "contents": ({}, "", [3, 0]),
    "folder-itself": ({"src": "tree"}, "", [3, 0]),
    "dest-slash-and-new-parents": ({"src": "tree", "dest": "x/y/", "directory_mode": "0750"}, "", [3, 0]),
    "mode": ({"mode": "0640", "directory_mode": "u=rwx,go="}, OLD, [2, 0]),
    "mode-as-number": ({"mode": 0o604}, OLD, [2, 0]),
    "symbolic-mode": ({"mode": "g+wX"}, OLD, [2, 0]),
    "preserve": ({"mode": "preserve"}, OLD, [2, 0]),
    "owners": ({"owner": "daemon", "group": "mail"}, OLD, [2, 0]),
    "old-attributes-stay": ({}, f"{OLD} && chown -R daemon dest", [2, 0]),
    "setgid": ({}, "mkdir -m 2775 dest && chgrp mail dest", [3, 0]),
    "no-force": ({"force": False, "mode": "0666"}, OLD, [1, 0]),
    "links-followed": ({"src": "linked/"}, "", [5, 0]),
    "links-kept": ({"src": "linked/", "local_follow": False, "mode": "preserve"}, "", [3, 0]),
    "large-file": ({"src": "large/"}, "", [2, 0]),
    "unknown-owner": ({"owner": "no-such-user"}, OLD, []),
    "link-in-the-way": ({}, "mkdir dest && echo mine >mine && ln -s ../mine dest/a.txt", [0]),
    "folder-in-the-way": ({}, "mkdir -p dest/a.txt", []),
    "dest-is-a-file": ({}, "touch dest", []),
    "dollar-in-a-name": ({"src": "dollar/"}, "", []),
}
LISTING = "find . -printf '%p %y %m %u %g %l\\n' -type f -exec sha1sum {} + | sort"


def make_sources(folder):
    for tree, files in {"tree": TREE, "linked": TREE, "large": {"a": "a", "b": "b"}}.items():
        for name, text in files.items():
            (folder / tree / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / tree / name).write_text(text)
    (folder / "tree/run it.sh").chmod(0o751)
    (folder / "tree/empty/too").mkdir(parents=True)
    (folder / "large/sub").mkdir()
    (folder / "large/sub/weights").write_bytes(b"w" * 9 * 2**20)
    for name, target in {"to-file": "a.txt", "to-folder": "deep/er", "dangling": "nothing"}.items():
        (folder / "linked" / name).symlink_to(target)
    (folder / "dollar").mkdir()
    for name in ("a", "$NOT_SET"):
        (folder / "dollar" / name).touch()


def tasks_of(way, name, arguments, keywords):
    arguments = {"src": "tree/", "dest": "dest"} | arguments
    arguments |= {
        "src": "{{ working_dir }}/" + arguments["src"],
        "dest": f"/srv/{way}/{name}/{arguments['dest']}",
    }
    # An argument that the fast path does not know leaves the task to stock `copy`.
    arguments |= {"backup": False} if way == "stock" else {}
    copy = {"copy": arguments, "loop": [1, 2], "register": "copied", "ignore_errors": True}
    told = "{{ copied.results | default([copied]) | to_json }}"
    return [copy | keywords, {"debug": {"msg": f"{way} {name} {told}"}}]


def test_it_leaves_what_stock_leaves_and_tells_the_same(project):
    not_warm = {"become": True, "become_method": "su"}
    cases = {name: (*case, {}) for name, case in CASES.items()}
    cases["pipelined"] = (*CASES["owners"], not_warm)
    scripts = [
        f"mkdir -p /srv/{way}/{name}; cd /srv/{way}/{name}; {case[1]}"
        for way in ("fast", "stock")
        for name, case in cases.items()
    ]
    tasks = [{"shell": {"cmd": "\n".join(["set -e", *scripts])}}]
    for name, (arguments, _, _, keywords) in cases.items():
        tasks += [*tasks_of("fast", name, arguments, keywords), *tasks_of("stock", name, arguments, {})]
    project.write(yaml.safe_dump([{"hosts": "cloud", "prepare": tasks}]))
    make_sources(project.artifacts)
    project.environment["ANSIBLE_VERBOSITY"] = "1"
    output = project.run("deploy").stderr

    told = {"fast": {}, "stock": {}}
    for way, name, results in re.findall(r"\| (fast|stock) (\S+) (.*)", output):
        told[way][name] = [
            "failed" if each["failed"] else (each["changed"], each["src"], each["dest"].replace(way, ""))
            for each in json.loads(results)
        ]
    assert len(told["fast"]) == len(cases) and told["fast"] == told["stock"]
    assert [changed for changed, *_ in told["fast"]["contents"]] == [True, False]
    failed = [name for name, results in told["fast"].items() if "failed" in results]
    assert failed == ["unknown-owner", "dest-is-a-file"]
    # How far a copy gets before it fails depends on the order of its files.
    project.on("cloud", "rm -r /srv/*/unknown-owner")
    fast, stock = (project.on("cloud", f"cd /srv/{way} && {LISTING}").splitlines() for way in told)
    assert "./owners/dest/empty/too d 755 daemon mail " in fast and fast == stock

    log = (project.results / "logs/ansible.log").read_text()
    assert "e2cfl: /srv/stock" not in log
    sent = {
        name: list(map(int, re.findall(rf"e2cfl: /srv/fast/{name}/\S*: (\d+) of", log))) for name in cases
    }
    assert sent == {name: case[2] for name, case in cases.items()}
