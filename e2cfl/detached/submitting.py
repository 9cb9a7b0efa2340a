"""Sends a loop all that it needs, and starts it. No provider's credentials go with it."""

import json
import os
import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from e2cfl.deployment.journal import Journal
from e2cfl.deployment.plan import Plan
from e2cfl.deployment.ssh import Ssh
from e2cfl.deployment.teardown import destroy
from e2cfl.deployment.transfer import send_through
from e2cfl.detached import own_installation
from e2cfl.detached.order import ATTEMPTS, FILES, ORDER, STATE, LoopOrder
from e2cfl.detached.places import Place, place_of
from e2cfl.detached.record import RunRecord, Submitted
from e2cfl.errors import E2cflError
from e2cfl.flower.entry import resolver_of
from e2cfl.flower.environment import prepared, store
from e2cfl.flower.environment.installation import HostFacts, plan_installations
from e2cfl.flower.environment.resolver import PYTHONS, Resolver
from e2cfl.flower.environment.survey import OfflineSurvey
from e2cfl.flower.from_scenario import flower_entries
from e2cfl.flower.runtime_files import RUNTIME
from e2cfl.flower.secrets import secrets_of, without_credentials
from e2cfl.progress import Progress
from e2cfl.runs.inputs import holds_inputs
from e2cfl.runs.resolve import Request
from e2cfl.runtime.common.app.contents import files_in
from e2cfl.scenario.envfile import NAME as ENV_FILE
from e2cfl.system import interrupts, invocation, relocation
from e2cfl.system.credentials import files_with_credentials
from e2cfl.system.files import digest, file_digest, walk_files

Files = dict[str, Path | bytes]
_OF_A_PROVIDER = re.compile(r"(SCW|G5K|GRID5000|SLURM)_.*")
_LOOKED_UP = re.compile(r"""env['"]\s*,\s*['"](\w+)""")
_RUN = """\
#!/bin/sh
# It runs under the host's own Python, which makes the environment for e2cfl's.
set -e
cd {folder}
made=$(mktemp)
python3 -m e2cfl_runtime.common.installing.environment <own-environment.json >"$made"
python=$(tail -n 1 "$made" | python3 -c 'import json, sys; print(json.load(sys.stdin)["python"])')
rm "$made"
for site in "${{python%/bin/python}}"/lib/python3*/site-packages; do
    [ -s "$site/e2cfl.pth" ] || {{ echo {source} >"$site/$$.new" && mv "$site/$$.new" "$site/e2cfl.pth"; }}
done
exec "$python" -I -m e2cfl.cli.in_job {folder} {cache} "$@"
"""


@dataclass(frozen=True, kw_only=True)
class Submission:
    verb: str
    keywords: dict[str, Any]
    """A `Path` among them is sent along, and given its name there."""
    plan: Plan
    requests: Sequence[Request]
    drives_hosts: bool
    earlier: Sequence[Path] = ()
    """Files of earlier results that it goes on from."""
    libraries: Collection[str] = ()
    jobs: int = 1
    max_jobs: int
    on_finish: str | None


def submit(submission: Submission, record: RunRecord, progress: Progress) -> None:
    plan = submission.plan
    record.hosts, record.is_detached = plan.scenario.folder, True
    journal = Journal.open_or_begin(record.state)
    place = place_of(journal, plan.parts[0].name, progress)
    with interrupts.deferred():
        try:
            # From now on `stop` and `destroy` know of it, whatever becomes of this command.
            deployment = journal.record.label.deployment
            record.submitted = Submitted(
                provider=place.provider, deployment=deployment, folder="", results=""
            )
            record.save()
            with interrupts.allowed():
                folder, cache, setup = place.prepare(plan)
                with progress.step(f"Sending the app, e2cfl and their libraries to {place.name}"):
                    order = _send(submission, record, place, folder, cache, setup)
            record.submitted.folder, record.submitted.results = folder, str(order.results)
            record.save()
            with interrupts.allowed():
                progress.note(place.start(plan, folder, order))
            Ssh(journal).close()
        except BaseException:
            with suppress(E2cflError):
                destroy(journal, progress)
                record.remove()
            raise


def _send(
    submission: Submission, record: RunRecord, place: Place, folder: str, cache: str | None, setup: str
) -> LoopOrder:
    progress, root = place.progress, f"{folder}/{FILES}"
    survey = OfflineSurvey(cache, PYTHONS)
    facts = survey.read(place.run(f"{setup}\n{survey.script}"))
    own = own_installation.own_libraries(facts, submission.libraries, progress)
    ready, packages = _prepared(submission.requests, facts)
    source = own_installation.own_source()
    name = digest(
        {path: file_digest(each) if isinstance(each, Path) else each for path, each in source.items()}
    )
    # Its bytecode is kept for the next job.
    cached: Files = {f"controllers/{name}/{path}": each for path, each in source.items()}
    if "there" in place.run(f"[ ! -e {shlex.quote(facts.cache)}/controllers/{name}/whole ] || echo there"):
        cached = {}
    cached |= {store.name_in_cache(file): file for file in [*own.files, *packages]}
    megabytes = sum(each.stat().st_size for each in cached.values() if isinstance(each, Path)) / 1e6
    progress.waiting(f"{megabytes:,.0f} MB of libraries")
    send_through(place.command_for, place.name, facts.cache, cached)
    place.run(f"touch {shlex.quote(facts.cache)}/controllers/{name}/whole")
    order = _order(submission, record, folder)
    script = _RUN.format(
        folder=shlex.quote(folder),
        source=shlex.quote(f"{facts.cache}/controllers/{name}"),
        cache=shlex.quote(facts.cache),
    )
    files: Files = {f"e2cfl_runtime/{file.relative_to(RUNTIME)}": file for file in files_in(RUNTIME)}
    files |= {ORDER: order.model_dump_json().encode(), "run.sh": script.encode()}
    files |= {
        "own-environment.json": json.dumps(
            own.order._replace(name=digest([own.order.name, name]))._asdict()
        ).encode()
    }
    files |= {"prepared.json": ready.model_dump_json().encode()}
    with ExitStack() as stack:
        files |= {f"{FILES}{path}": file for path, file in _users_files(submission, stack, progress)}
        files["relocation.json"] = json.dumps(
            {"root": root, "paths": relocation.looked_up, "typed_in": str(Path.cwd())}
        ).encode()
        progress.waiting("the app")
        send_through(place.command_for, place.name, folder, files)
    make_folders = shlex.join(["mkdir", "-p", STATE, str(order.results)])
    place.run(f"cd {shlex.quote(folder)} && chmod u+x run.sh && touch submitted && {make_folders}")
    return order


def _order(submission: Submission, record: RunRecord, folder: str) -> LoopOrder:
    root, keywords = f"{folder}/{FILES}", submission.keywords
    if submission.verb == "sweep":
        results = f"{root}{record.folder}"
    else:
        results = f"{root}{keywords['scenario']}" if submission.verb == "deploy" else f"{folder}/{ATTEMPTS}"
    return LoopOrder(
        verb=submission.verb,
        keywords={
            key: f"{root}{value}" if isinstance(value, Path) else value for key, value in keywords.items()
        },
        words=invocation.words.get(),
        results=Path(results),
        hosts=len(submission.plan.scenario.machines),
        runs_on_each_host=not submission.drives_hosts,
        jobs=submission.jobs,
        max_jobs=submission.max_jobs,
        on_finish=submission.on_finish,
        variables=_variables(submission),
    )


def _prepared(requests: Sequence[Request], facts: HostFacts) -> tuple[prepared.Prepared, list[Path]]:
    ready, files = prepared.Prepared(), list[Path]()
    for request in requests:
        ready.libraries[str(request.files.folder)] = request.libraries
        for resolver in _resolvers(request):
            pythons = {each: facts.pythons[each] for each in resolver.pythons if each in facts.pythons}
            planned = plan_installations(resolver, {"there": replace(facts, pythons=pythons)})
            installation = planned.by_host["there"]
            ready.environments[str(resolver.app.folder)] = prepared.PreparedEnvironment(
                lock=installation.lock.text,
                python=installation.lock.python,
                system=installation.lock.system,
                order=installation.order._asdict(),
                app_is_compiled=planned.own.app_is_compiled,
            )
            files += installation.files
    return ready, files


def _resolvers(request: Request) -> list[Resolver]:
    if request.place == "simulate":
        return [] if request.options.python else [request.resolver]
    entries = flower_entries(request.scenario) if request.scenario else []
    installed = [each for each in entries if each.section.flower and not each.section.flower.python]
    resolvers = [resolver_of(each, request.folder, request.progress) for each in installed]
    return [replace(each, app=replace(each.app, withheld=request.files.withheld)) for each in resolvers]


def _users_files(submission: Submission, stack: ExitStack, progress: Progress) -> Iterator[tuple[Path, Path]]:
    """Yield each path here, and the file that stands for it there."""
    apps = {app.folder: app for request in submission.requests for app in request.apps}
    named = [each for each in submission.keywords.values() if isinstance(each, Path)]
    roots = {*named, *map(Path, relocation.looked_up.values()), submission.plan.scenario.folder}
    for root in roots - {submission.keywords.get("resume"), submission.keywords.get("output")}:
        found = walk_files(root, lambda each: holds_inputs(each) and each not in apps, True)
        own = (
            [root]
            if root.is_file()
            else []
            if root in apps
            else [each for each in found if each.name != ENV_FILE]
        )
        private = files_with_credentials(root, own) if root.is_dir() else set()
        yield from (
            (file, file)
            for file in own
            if file not in private or (file.parent == root and file.suffix in (".yaml", ".yml"))
        )
    for folder, app in apps.items():
        copy = stack.enter_context(without_credentials(app, folder, progress))
        yield from (
            (folder / file.relative_to(copy), file) for file in files_in(copy, with_empty_folders=True)
        )
    yield from ((file, file) for file in submission.earlier)


def _variables(submission: Submission) -> dict[str, str]:
    """Return the apps' secrets, and those of this machine's variables that the scenarios read."""
    variables, names = dict(submission.plan.scenario.variables), set[str]()
    for request in submission.requests:
        for app in request.apps:
            variables |= secrets_of(app)
        if scenario := request.scenario:
            variables |= scenario.variables
            texts = [
                root.document.file.read_text(errors="replace")
                for root in scenario.roots.values()
                if root.document.file.exists()
            ]
            names.update(_LOOKED_UP.findall("\n".join(texts)) if request.place != "simulate" else ())
    names = {each for each in names - {"HOME", "PATH", "PWD", "USER"} if not _OF_A_PROVIDER.fullmatch(each)}
    return variables | {name: os.environ[name] for name in names & os.environ.keys()}
