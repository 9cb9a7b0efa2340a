"""Every mistake in a study, before anything runs. `validate` and `sweep` both come here."""

import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

from e2cfl.checks.links import link_problems
from e2cfl.checks.review import review
from e2cfl.deployment.plan import draft_plan
from e2cfl.errors import E2cflError, UsageError, suggest
from e2cfl.flower.from_scenario import flower_entries
from e2cfl.progress import Progress
from e2cfl.providers.base import Context
from e2cfl.results.direction import is_minimized
from e2cfl.runs.resolve import Request
from e2cfl.scenario.document import Where
from e2cfl.scenario.load import draft_scenario, is_scenario
from e2cfl.scenario.problems import InvalidScenario, Problem, raise_on_errors, short_path
from e2cfl.scenario.score import LAST_ROUND
from e2cfl.scenario.simulation import SimulateSection
from e2cfl.scenario.study import METHOD, MOST_TRIALS, Place, Settings, WrittenStudy, place_of, read_study
from e2cfl.scenario.written import Written
from e2cfl.study.design import Design, UnknownKey


def check_study(
    path: Path,
    backend: Place | None = None,
    progress: Progress | None = None,
    one_of_hosts: int | None = None,
) -> tuple[Design, list[Problem]]:
    """Return the study with its warnings, or raise all its errors together.

    With `one_of_hosts`, this machine is one of so many that `run_on` names.
    """
    study = read_study(path)
    problems = [*study.problems, *_folder_problems(study, backend or study.file.backend)]
    if study.size > MOST_TRIALS:
        message = f"this makes {study.size:,} trials, and the limit is {MOST_TRIALS:,}"
        problems.append(
            (study.where / "vary").error("too-large", message, "vary less, or use `search`", True)
        )
    if len(problems) > len(study.problems):
        raise InvalidScenario(problems)
    is_simulated = (backend or study.file.backend) == "simulate"
    scenario = draft_scenario(study.folder(study.file.scenario)) if study.file.scenario else None
    if scenario and any(each.severity == "error" for each in scenario.problems):
        raise InvalidScenario([*problems, *scenario.problems])
    # With a fixed count, a trial's rounding does not depend on how many run beside it.
    options = study.simulate.model_copy(update={"threads": study.simulate.threads or 1})
    if one_of_hosts:
        share = options.parallel and math.ceil(options.parallel / one_of_hosts)
        options = options.model_copy(update={"run_on": None, "parallel": share})
    requests: dict[Path, Request] = {}
    for name in study.method_names:
        request = Request(
            place=backend or study.file.backend,
            folder=study.app_of(name),
            scenario=scenario,
            overrides={"clients": study.file.clients} if study.file.clients and is_simulated else {},
            simulate=options,
            typed_in=study.path.parent,
            progress=progress or Progress(),
        )
        try:
            _ = requests.setdefault(request.folder, request).apps
        except E2cflError as error:
            problem = _place_of_app(study, name).error("bad-app", error.message, error.hint)
            raise InvalidScenario([*problems, problem]) from None
    design = Design(study, requests)
    problems = raise_on_errors([*problems, *_value_problems(design), *_method_problems(design)])
    return design, raise_on_errors([*problems, *_trial_problems(design)])


def study_problems(path: Path) -> list[Problem]:
    """Return every problem of the study and, if it runs on hosts, of its scenario."""
    try:
        design, problems = check_study(path)
    except InvalidScenario as error:
        return error.problems
    study = design.study
    for request in design.requests.values() if design.request.place != "simulate" else ():
        shared, app_confs = design.shared_overrides(request)
        scenario = request.scenario_with(shared)
        assert scenario
        plan = draft_plan(
            scenario, lambda _: Context(study.folder(str(study.file.scenario)), Path(os.devnull), Progress())
        )
        problems += review(plan, request.folder, app_confs, is_deploying=False)
    return sorted(set(problems))


def _place_of_app(study: WrittenStudy, method: str | None) -> Where:
    has_own = method and study.file.methods[method].app
    return (study.where / "methods" / str(method) if has_own else study.where) / "app"


def _folder_problems(study: WrittenStudy, backend: Place) -> Iterator[Problem]:
    file, where, hint = study.file, study.where, "a path starts in the folder of the study's file"
    for place, folder in {_place_of_app(study, m).path: study.app_of(m) for m in study.method_names}.items():
        if not folder.is_dir():
            yield Where(where.document, place).error(
                "missing-path", f"there is no folder {short_path(folder)}", hint
            )
    if file.scenario and not is_scenario(folder := study.folder(file.scenario)):
        yield (where / "scenario").error("missing-path", f"{short_path(folder)} holds no scenario", hint)
    if file.simulate.run_on and not is_scenario(folder := study.folder(file.simulate.run_on)):
        message = f"{short_path(folder)} holds no layers_services.yaml"
        yield (where / "simulate" / "run_on").error("missing-path", message, hint)
    if not file.scenario and backend != "simulate":
        yield (where / "backend").error(
            "missing-key", f"the backend `{backend}` needs hosts", "add `scenario`"
        )
    for name in ("pdb", "single_process"):
        if getattr(file.simulate, name):
            yield (where / "simulate" / name).error(
                "bad-value", "a sweep has no debugger", "use `e2cfl simulate`", True
            )
    if contradiction := file.simulate.contradiction:
        yield (where / "simulate" / contradiction[0]).error(
            "contradiction", contradiction[1], "keep one of the two"
        )


def _value_problems(design: Design) -> Iterator[Problem]:
    file, where = design.study.file, design.study.where
    goal, unknown, texts = design.goal, set(), dict[tuple[str, str], str]()
    score, is_tuned = goal.score or LAST_ROUND, any(map(design.study.ranges_of, design.study.method_names))
    needs = {
        "target": (goal.target is not None, goal.metric, goal.direction),
        "score": (not score.last, score.best_by or goal.metric, score.direction),
        "search": (is_tuned, *design.tuning_metric),
    }
    for key, (is_needed, metric, direction) in needs.items():
        name = re.sub(r"^(server|evaluate|train|query)\.", "", metric or "")
        is_known = direction or (metric == goal.metric and goal.direction) or is_minimized(name) is not None
        if is_needed and name and not is_known:
            hint = "add `direction: minimize` or `direction: maximize`"
            yield (where / key).error("missing-key", f"nothing says which way {name} is better", hint)
    for key, value, place, methods in design.study.written_values():
        try:
            if key == "clients" and design.request.place != "simulate":
                raise UnknownKey("only a simulation can vary `clients`", "hosts have those of the scenario")
            is_untyped = key.startswith("env.") and isinstance(value, Written) and type(value.value) is float
            if is_untyped and (other := texts.setdefault((key, repr(value.value)), value)) != value:
                raise E2cflError(
                    f"{other} and {value} are the same number", "if they are texts, put them in quotes"
                )
            for method in methods:
                design.typed(key, value, method)
        except UnknownKey as error:
            place = place_of(where / "vary", key) if key in file.vary else place
            if key not in unknown:
                yield place.error("unknown-key", error.message, error.hint, True)
            unknown.add(key)
        except E2cflError as error:
            yield place.error("bad-value", error.message, error.hint or "correct it")


def _method_problems(design: Design) -> Iterator[Problem]:
    study, file, where = design.study, design.study.file, design.study.where
    varied = {*file.vary, *(key for each in file.include for key in each)}
    for key in file.fixed.keys() & {*file.vary, *design.search.ranges}:
        yield place_of(where / "fixed", key).error("bad-value", f"'{key}' is varied too", "keep one", True)
    for table in ("fixed", "vary"):
        if METHOD in getattr(file, table) and file.methods:
            yield (where / table / METHOD).error("bad-value", "every method is run", "use `exclude`", True)
    for name in study.method_names:
        own = file.methods[name].fixed if name else {}
        for key, each in study.ranges_of(name).items():
            if key in varied or key in own:
                message = f"'{key}' is {'fixed' if key in own else 'varied'} too"
                yield study.place_of_range(name, key).error("bad-value", message, "keep one", True)
            if not each.choices and not design.search.trials:
                message, hint = (
                    "only lists can be tried whole",
                    "list its values, or give `search` a number of `trials`",
                )
                yield study.place_of_range(name, key).error("missing-key", message, hint)
        for key in own.keys() & file.vary:
            place = place_of(where / "methods" / str(name) / "fixed", key)
            yield place.error("bad-value", f"'{key}' is varied too", "keep one", True)
    # A range with a mistake has been left out, and has its own error.
    is_whole = not any(each.severity == "error" for each in study.problems)
    if file.search and is_whole and not any(map(study.ranges_of, study.method_names)):
        yield (where / "search").error("missing-key", "there is nothing to tune", "add `ranges`", True)
    if file.baseline and file.baseline not in file.methods:
        hint = suggest(file.baseline, file.methods, "Methods")
        yield (where / "baseline").error("bad-value", f"there is no method '{file.baseline}'", hint)
    if "" in map(str.strip, file.methods):
        yield (where / "methods").error("bad-value", "a method has no name", "name it", True)


def _trial_problems(design: Design) -> Iterator[Problem]:
    study, scenario = design.study, design.scenario
    for number, part in enumerate(study.file.exclude):
        if not any(design.matches(each, part) for each in design.whole_grid):
            message, hint = "this matches no combination", "compare it with `vary`"
            yield (study.where / "exclude" / number).warning("unused-key", message, hint)
    if shared := sorted(set(design.search.seeds or ()) & set(design.seeds)):
        message = f"seed {shared[0]} is reported too, which flatters the figures"
        yield (study.where / "search" / "seeds").warning("bad-value", message, "tune on other seeds")
    if not design.combinations:
        yield (study.where / "exclude").error("bad-value", "no combination is left", "exclude less")
    if design.request.place == "simulate":
        yield from _simulation_problems(design)
        return
    if not design.request.apps and len(design.seeds) > 1:
        message = "the scenario has no `flower` entry to take a seed, so these are plain repeats"
        yield (study.where / "seeds").warning(
            "unused-key", message, "vary `env.seed`, and use env_seed in a task"
        )
    if design.search.trials and design.search.pruning:
        message, hint = "only simulated trials are pruned", "search under `simulate`, or set `pruning: false`"
        yield (study.where / "search").warning("unused-key", message, hint, of_key=True)
    for _, overrides in design.examples(design.request) if scenario and scenario.link_templates else ():
        own = design.request.scenario_with(overrides)
        assert own
        yield from link_problems(own, [overrides["app_conf"]] if "app_conf" in overrides else [])


def _simulation_problems(design: Design) -> Iterator[Problem]:
    where = design.study.where
    if design.scenario and len(flower_entries(design.scenario)) > 1:
        yield (where / "scenario").error(
            "bad-value", "it has several `flower` entries", "simulate one app at a time"
        )
        return
    by_identity: dict[tuple[str | None, str], Settings] = {}
    for settings, overrides in (
        each for request in design.requests.values() for each in design.examples(request)
    ):
        method = settings.get(METHOD)
        try:
            twin = by_identity.setdefault(
                (method, design.request_of(method).draft(overrides).identity), overrides
            )
        except InvalidScenario as error:
            yield from error.problems
            return
        except E2cflError as error:
            option = error.option if isinstance(error, UsageError) else ""
            place = where / "simulate" / option if option in SimulateSection.model_fields else where / "app"
            yield place.error("bad-value", error.message, error.hint)
            return
        for key in (
            key
            for key in overrides
            if key.startswith(("env.", "app_conf")) and twin.get(key) != overrides[key]
        ):
            message = f"'{key}' changes nothing in a simulation, which runs no tasks"
            yield place_of(where / "vary", key).warning("unused-key", message, "use `--backend local`", True)
