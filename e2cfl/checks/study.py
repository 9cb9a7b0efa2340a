"""Every mistake in a study, before anything runs. `validate` and `sweep` both come here."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from e2cfl.checks.links import link_problems
from e2cfl.checks.review import review
from e2cfl.deployment.plan import draft_plan
from e2cfl.errors import E2cflError, UsageError
from e2cfl.flower.from_scenario import flower_entries
from e2cfl.progress import Progress
from e2cfl.providers.base import Context
from e2cfl.results.direction import is_minimized
from e2cfl.runs.resolve import Request
from e2cfl.scenario.load import draft_scenario, is_scenario
from e2cfl.scenario.problems import InvalidScenario, Problem, raise_on_errors, short_path
from e2cfl.scenario.study import MOST_TRIALS, Place, Settings, WrittenStudy, place_of, read_study
from e2cfl.scenario.written import Written
from e2cfl.study.design import Design, UnknownKey, matches


def check_study(
    path: Path, backend: Place | None = None, progress: Progress | None = None
) -> tuple[Design, list[Problem]]:
    """Return the study with its warnings, or raise all its errors together."""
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
    request = Request(
        place=backend or study.file.backend,
        folder=study.folder(study.file.app),
        scenario=scenario,
        overrides={"clients": study.file.clients} if study.file.clients and is_simulated else {},
        # With a fixed count, a trial's rounding does not depend on how many run beside it.
        simulate=study.simulate.model_copy(update={"threads": study.simulate.threads or 1}),
        progress=progress or Progress(),
    )
    try:
        _ = request.apps
    except E2cflError as error:
        raise InvalidScenario(
            [*problems, (study.where / "app").error("bad-app", error.message, error.hint)]
        ) from None
    design = Design(study, request)
    problems = raise_on_errors([*problems, *_value_problems(design)])
    return design, raise_on_errors([*problems, *_trial_problems(design)])


def study_problems(path: Path) -> list[Problem]:
    """Return every problem of the study and, if it runs on hosts, of its scenario."""
    try:
        design, problems = check_study(path)
    except InvalidScenario as error:
        return error.problems
    if design.request.place != "simulate":
        shared, app_confs = design.shared_overrides()
        scenario = design.request.scenario_with(shared)
        assert scenario
        plan = draft_plan(scenario, lambda _: Context(scenario.folder, Path(os.devnull), Progress()))
        problems += review(plan, design.request.folder, app_confs, is_deploying=False)
    return sorted(set(problems))


def _folder_problems(study: WrittenStudy, backend: Place) -> Iterator[Problem]:
    file, where, hint = study.file, study.where, "a path starts in the folder of the study's file"
    if not (folder := study.folder(file.app)).is_dir():
        yield (where / "app").error("missing-path", f"there is no folder {short_path(folder)}", hint)
    if file.scenario and not is_scenario(folder := study.folder(file.scenario)):
        yield (where / "scenario").error("missing-path", f"{short_path(folder)} holds no scenario", hint)
    if file.simulate.run_on and not is_scenario(folder := study.folder(file.simulate.run_on)):
        message = f"{short_path(folder)} holds no layers_services.yaml"
        yield (where / "simulate" / "run_on").error("missing-path", message, hint)
    if not file.scenario and backend != "simulate":
        yield (where / "backend").error(
            "missing-key", f"the backend `{backend}` needs hosts", "add `scenario`"
        )
    if contradiction := file.simulate.contradiction:
        yield (where / "simulate" / contradiction[0]).error(
            "contradiction", contradiction[1], "keep one of the two"
        )


def _value_problems(design: Design) -> Iterator[Problem]:
    file, where = design.study.file, design.study.where
    goal, unknown, texts = design.goal, set(), dict[tuple[str, str], str]()
    name = re.sub(r"^(server|evaluate|train|query)\.", "", goal.metric or "")
    if goal.target is not None and name and not goal.direction and is_minimized(name) is None:
        message, hint = (
            f"nothing says which way {name} is better",
            "add `direction: minimize` or `direction: maximize`",
        )
        yield (where / "target").error("missing-key", message, hint)
    for key, value, place in design.study.written_values():
        try:
            if key == "clients" and design.request.place != "simulate":
                raise UnknownKey("only a simulation can vary `clients`", "hosts have those of the scenario")
            is_untyped = key.startswith("env.") and isinstance(value, Written) and type(value.value) is float
            if is_untyped and (other := texts.setdefault((key, repr(value.value)), value)) != value:
                raise E2cflError(
                    f"{other} and {value} are the same number", "if they are texts, put them in quotes"
                )
            design.typed(key, value)
        except UnknownKey as error:
            place = place_of(where / "vary", key) if key in file.vary else place
            if key not in unknown:
                yield place.error("unknown-key", error.message, error.hint, True)
            unknown.add(key)
        except E2cflError as error:
            yield place.error("bad-value", error.message, error.hint or "correct it")
    varied = {*file.vary, *(key for each in file.include for key in each)}
    for key in varied & {*(file.search.ranges if file.search else ())}:
        yield place_of(where / "search" / "ranges", key).error(
            "bad-value", f"'{key}' is varied too", "keep one", True
        )
    for key in file.fixed.keys() & {*file.vary, *(file.search.ranges if file.search else ())}:
        yield place_of(where / "fixed", key).error("bad-value", f"'{key}' is varied too", "keep one", True)


def _trial_problems(design: Design) -> Iterator[Problem]:
    study, scenario = design.study, design.scenario
    grid = [*map(design.typed_settings, study.grid())]
    for number, part in enumerate(map(design.typed_settings, study.file.exclude)):
        if not any(matches(each, part) for each in grid):
            message, hint = "this matches no combination", "compare it with `vary`"
            yield (study.where / "exclude" / number).warning("unused-key", message, hint)
    if not design.combinations:
        yield (study.where / "exclude").error("bad-value", "no combination is left", "exclude less")
    if design.request.place == "simulate":
        yield from _simulation_problems(design)
        return
    if not design.apps and len(design.seeds) > 1:
        message = "the scenario has no `flower` entry to take a seed, so these are plain repeats"
        yield (study.where / "seeds").warning(
            "unused-key", message, "vary `env.seed`, and use env_seed in a task"
        )
    if study.file.search and study.file.search.pruning:
        message, hint = "only simulated trials are pruned", "search under `simulate`, or set `pruning: false`"
        yield (study.where / "search").warning("unused-key", message, hint, of_key=True)
    for overrides in design.examples() if scenario and scenario.link_templates else ():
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
    by_identity: dict[str, Settings] = {}
    for overrides in design.examples():
        try:
            twin = by_identity.setdefault(design.request.draft(overrides).identity, overrides)
        except InvalidScenario as error:
            yield from error.problems
            return
        except E2cflError as error:
            option = error.option if isinstance(error, UsageError) else ""
            place = where / "simulate" / option if option == "compute_time" else where / "app"
            yield place.error("bad-value", error.message, error.hint)
            return
        for key in (
            key
            for key in overrides
            if key.startswith(("env.", "app_conf")) and twin.get(key) != overrides[key]
        ):
            message = f"'{key}' changes nothing in a simulation, which runs no tasks"
            yield place_of(where / "vary", key).warning("unused-key", message, "use `--backend local`", True)
