"""Every mistake in a scenario or a study, with no credentials and no network."""

from collections.abc import Sequence
from pathlib import Path

from e2cfl.checks import review
from e2cfl.scenario.problems import InvalidScenario, Problem
from e2cfl.scenario.study import is_study


def validate(
    path: str | Path = ".",
    *,
    artifacts: str | Path | None = None,
    app_conf: Sequence[str] = (),
    check: bool = True,
) -> list[Problem]:
    """Check a scenario's folder or a study's file. Return the warnings; without `check`, errors too."""
    place = Path(path).expanduser().resolve()
    if is_study(place):
        from e2cfl.checks.study import study_problems

        problems = study_problems(place)
    else:
        folder = Path(artifacts).expanduser().resolve() if artifacts else None
        names = [app_conf] if isinstance(app_conf, str) else app_conf
        problems = review.validate(place.parent if place.is_file() else place, folder, names)
    if check and any(problem.severity == "error" for problem in problems):
        raise InvalidScenario(problems)
    return problems
