"""New projects, made of the repository's own scenarios and apps."""

import json
import os
import re
from pathlib import Path

from e2cfl.checks.schema import MODELS, json_schema
from e2cfl.errors import E2cflError, listing
from e2cfl.flower.app import read_app

# Name: the scenario that gives the hosts and links, the one that gives the workflow, and the app.
TEMPLATES = {
    "numpy": ("quickstart", "quickstart", "quickstart"),
    "pytorch": ("quickstart", "scaleway_g5k", "quickstart-huggingface"),
    "g5k-scaleway": ("scaleway_g5k", "scaleway_g5k", "quickstart-huggingface"),
    "baselines": ("baselines", "baselines", "baselines"),
}
_PACKAGE = Path(__file__).parent
# A wheel carries these files; an editable install finds them in the checkout.
_SOURCE = _PACKAGE / "bundled" if (_PACKAGE / "bundled").is_dir() else _PACKAGE.parent

_IGNORE = "# Results folders\n" + "[0-9]" * 8 + "-" + "[0-9]" * 6 + "/\n*-results/\n*-results-*/\n"
_APP_CONFS = """\
# `deploy --app_conf short,long` launches once for each; tasks read these as {{ env_rounds }}.
short: {rounds: 1}
long: {rounds: 10}
"""
_STUDY = """\
# `e2cfl sweep` on this file runs each rate with each seed. `--backend local` or `deploy` runs them on hosts.
app: {app}
scenario: .
vary:
  run_config.learning-rate: [{low:g}, {high:g}]
seeds: [0]  # list more once the app leaves something to chance
"""


def write_project(
    folder: Path, template: str, scenario_name: str, artifacts_name: str, env_only: bool, with_app_confs: bool
) -> list[Path]:
    settings = (_SOURCE / ".e2c_env.example").read_text()
    for variable, name in (("E2C_SCENARIO_DIR", scenario_name), ("E2C_ARTIFACTS_DIR", artifacts_name)):
        line = f"{variable}={json.dumps(name, ensure_ascii=False)}"
        settings = re.sub(rf"(?m)^{variable}=.*", line.replace("\\", "\\\\"), settings)
    files = {folder / ".e2c_env": settings}
    if not env_only:
        hosts, workflow, app_name = TEMPLATES[template]
        scenario, app = folder / scenario_name, _SOURCE / "artifacts" / app_name
        written = json.dumps(os.path.relpath(folder / artifacts_name, scenario), ensure_ascii=False)
        rate = read_app(app).defaults["learning-rate"]
        files[scenario / "study.yaml"] = _STUDY.format(app=written, low=rate / 10, high=rate)
        for file in sorted((_SOURCE / "scenarios" / hosts).glob("*.yaml")):
            # A scenario's own studies name the app by its place in the repository.
            files[scenario / file.name] = file.read_text().replace(f"../../artifacts/{app_name}", written)
        files[scenario / "workflow.yaml"] = (_SOURCE / "scenarios" / workflow / "workflow.yaml").read_text()
        files[scenario / ".gitignore"] = _IGNORE
        # `simulate` writes its results here. The folder may be a repository with rules of its own.
        if not (folder / ".gitignore").exists():
            files[folder / ".gitignore"] = _IGNORE
        if with_app_confs:
            files[scenario / "workflow_env.yaml"] = _APP_CONFS
        for name in MODELS:
            if (file := scenario / f"{name}.yaml") in files:
                files[file] = f"# yaml-language-server: $schema=.schemas/{name}.json\n{files[file]}"
            files[scenario / ".schemas" / f"{name}.json"] = json.dumps(json_schema(name), indent=2) + "\n"
        sources = [file for file in sorted(app.rglob("*")) if file.suffix in (".py", ".toml")]
        files |= {folder / artifacts_name / file.relative_to(app): file.read_text() for file in sources}
    if existing := [str(path) for path in files if path.exists()]:
        raise E2cflError(
            f"nothing was written, since these exist: {listing(existing, 4)}", "name a new folder"
        )
    for path, text in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    return list(files)
