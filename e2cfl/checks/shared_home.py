"""Tasks that look on a host for this machine's files, as only a shared home lets them."""

import re
from collections.abc import Iterator

from e2cfl.checks.peers import Peers
from e2cfl.checks.steps import Play, Step
from e2cfl.scenario.problems import Problem
from e2cfl.scenario.tasks import runs_on_controller

_OUR_FOLDER = re.compile(r"\{\{\s*(working_dir|artifacts_dir|scenario_dir|playbook_dir)\b")
_SHARED_FOLDER = re.compile(r"/home/|/srv/storage/")


def shared_home_warnings(play: Play, peers: Peers) -> Iterator[Problem]:
    hosts = peers.services(play.entry.section.hosts)
    shares_files = any(peers.capabilities(each).shared_file_system for each in hosts)
    for step in play.steps:
        for option, remedy in _paths_on_a_host(step):
            path = play.fill(str(step.arguments.get(option, "")), step, {})
            if step.action and (_OUR_FOLDER.match(path) or (shares_files and _SHARED_FOLDER.match(path))):
                message = f"'{option}' is a path on a host, and not on this machine"
                hint = (
                    f"it counts on a shared home; unless you deploy from the cluster's login host, {remedy}"
                )
                yield (step.action[2] / option).warning("shared-home", message, hint)


def _paths_on_a_host(step: Step) -> list[tuple[str, str]]:
    """List the options that would name a path of this machine but for a keyword, with the remedy."""
    if any(runs_on_controller(each.task) for each in step.lineage):
        return []
    if step.module == "synchronize" and any("delegate_to" in each.task for each in step.lineage):
        return [("dest" if step.arguments.get("mode") == "pull" else "src", "remove `delegate_to`")]
    is_remote = str(step.arguments.get("remote_src")).lower() in ("true", "yes")
    is_ours = _OUR_FOLDER.match(str(step.arguments.get("src")))
    return [("src", "remove `remote_src`")] if is_remote and is_ours else []
