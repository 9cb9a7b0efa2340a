import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from e2cfl.backends.base import Trial, section_of
from e2cfl.backends.simulated.backend import SimulatedBackend
from e2cfl.cli.display import Display
from e2cfl.cli.failures import FAILED, INTERRUPTED, echo_err, switch
from e2cfl.cli.options import names_option, resume_option, scenario_option, yes_option
from e2cfl.errors import E2cflError
from e2cfl.flower.app import read_app
from e2cfl.flower.run_config import read_run_config
from e2cfl.report import load_in_background
from e2cfl.results.names import REPORT, new_results_folder
from e2cfl.runtime.common.compute_time import parse_compute_time
from e2cfl.runtime.common.simulation_request import SimulationOptions
from e2cfl.scenario.problems import short_path

if TYPE_CHECKING:
    from e2cfl.results.folder import Results

_MOST_CLIENTS = 1_000_000
_MOST_WORKERS = 256
_WORKERS_LISTED = 16


def _gpus(context: click.Context, parameter: click.Parameter, value: str) -> list[str] | None:
    if value in ("all", "none"):
        return None if value == "all" else []
    names = [name.strip() for name in value.split(",")]
    if not all(names) or len(set(names)) < len(names):
        raise click.BadParameter("write it like 0,1, with each GPU once; or all, or none")
    return names


def _per_gpu(context: click.Context, parameter: click.Parameter, value: str | None) -> int | str | None:
    if value is None or value == "auto":
        return value
    if not (value.isdecimal() and 1 <= int(value) <= _MOST_WORKERS):
        raise click.BadParameter(f"it must be auto, or a number from 1 to {_MOST_WORKERS}")
    return int(value)


def _quorum(context: click.Context, parameter: click.Parameter, value: str) -> int | str:
    if value != "all" and not value.isdecimal():
        raise click.BadParameter("it must be a number of clients, or all")
    return value if value == "all" else int(value)


def _flower(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    if value is None:
        return None
    from e2cfl.scenario.flower import flower_version

    try:
        return flower_version(value)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _size(context: click.Context, parameter: click.Parameter, value: str | None) -> int | None:
    if value is None:
        return None
    if not (match := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) ?([MG])B?", value.upper())) or not float(match[1]):
        raise click.BadParameter("write it like 500MB or 4GB")
    return int(float(match[1]) * {"M": 1e6, "G": 1e9}[match[2]])


def _compute_time(context: click.Context, parameter: click.Parameter, value: str | None) -> str | None:
    try:
        return value if value is None or parse_compute_time(value) else None
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


@click.command()
@click.argument(
    "app",
    metavar="[APP]",
    envvar="E2C_ARTIFACTS_DIR",
    default=".",
    type=click.Path(path_type=Path, exists=True, file_okay=False, resolve_path=True),
)
@scenario_option
@names_option("--app_conf", "app_conf", "The scenario's app_conf.", metavar="NAME")
@click.option(
    "--compute-time",
    callback=_compute_time,
    metavar="SECONDS",
    help="With --scenario, stated times in place of measured ones: 2, or 'train=0.01/example evaluate=0.5'.",
)
@click.option(
    "--clients",
    type=click.IntRange(1, _MOST_CLIENTS),
    metavar="N",
    help="How many clients. Default: the scenario's, or the app's options.num-supernodes.",
)
@click.option(
    "--workers",
    type=click.IntRange(1, _MOST_WORKERS),
    metavar="W",
    help="Processes. Default: one for each CPU.",
)
@click.option("--run-config", multiple=True, metavar="'K=V ...'", help="The app's settings, or a .toml file.")
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), metavar="S", help="Makes the run repeatable.")
@click.option(
    "--quorum",
    default="1",
    callback=_quorum,
    metavar="N|all",
    help="Fail when fewer clients answer in a round. Default: 1.",
)
@click.option(
    "--flwr",
    callback=_flower,
    metavar="VERSION",
    help="The release of Flower. Default: the newest that the app allows.",
)
@click.option("--python", metavar="PY", help="A Python that has the app's libraries. Default: one is made.")
@click.option(
    "-o",
    "--output",
    type=click.Path(path_type=Path, file_okay=False),
    metavar="DIR",
    help="Where the results folder is made. Default: here.",
)
@click.option("--gpus", default="all", callback=_gpus, metavar="0,1|all|none", help="Default: all.")
@click.option("--workers-per-gpu", callback=_per_gpu, metavar="N|auto", help="Default: as many as fit.")
@click.option(
    "--worker-memory",
    "worker_bytes",
    callback=_size,
    metavar="4GB",
    help="Replace a worker that grows past it.",
)
@click.option("--fresh-workers", is_flag=True, help="Give each client a new worker.")
@click.option(
    "--client-timeout",
    "client_seconds",
    type=click.IntRange(1, 10**7),
    default=3600,
    metavar="SECONDS",
    help="Stop a client that takes longer. Default: 3600.",
)
@click.option("--engine", type=click.Choice(["local", "ray"]), default="local", help="Where workers run.")
@click.option("--address", metavar="HOST:PORT", help="The Ray cluster. Default: one is started here.")
@click.option(
    "--run-on",
    type=click.Path(path_type=Path, exists=True, file_okay=False, resolve_path=True),
    metavar="DIR",
    help="Run on the hosts that DIR/layers_services.yaml asks for, such as a Slurm job's. Default: here.",
)
@yes_option
@resume_option
def command(
    app: Path,
    scenario: Path | None,
    app_conf: tuple[str, ...],
    resume: Path | None,
    run_config: list[str],
    python: str | None,
    flwr: str | None,
    seed: int | None,
    output: Path | None,
    run_on: Path | None,
    yes: bool,
    **rest: Any,
) -> None:
    """Run the Flower app in the folder APP with many clients, and print its results folder.

    APP defaults to E2C_ARTIFACTS_DIR, which a .e2c_env file can set, and else to the current folder.
    With --scenario, it runs in virtual time on that scenario's devices and links.
    """
    overrides: dict[str, Any] = {}
    is_given, hosts, simulation = _given_on_the_command_line(), None, None
    if resume:
        from e2cfl.study.resuming import simulation_to_resume

        earlier = simulation_to_resume(resume, rest["clients"])
        app = app if "app" in is_given else earlier.app_dir
        rest |= {name: value for name, value in earlier.options.items() if name not in is_given}
        seed, overrides, hosts = earlier.seed if seed is None else seed, earlier.overrides, earlier.hosts
        python, flwr = (python, flwr) if python or flwr else (earlier.python, earlier.flwr)
        run_on = run_on or (None if "address" in is_given else earlier.run_on)
    if len(app_conf) > 1:
        raise click.UsageError("Give one --app_conf. A study's `vary` can go through several.")
    if (app_conf and not scenario) or (rest["compute_time"] and not (scenario or hosts)):
        raise click.UsageError(f"{'--app_conf' if app_conf else '--compute-time'} needs --scenario.")
    if scenario:
        from e2cfl.scenario.load import load_scenario
        from e2cfl.study.scenario_simulation import ScenarioSimulation

        simulation = ScenarioSimulation.of(load_scenario(scenario), app, next(iter(app_conf), None))
        rest["clients"] = rest["clients"] or simulation.clients
        if not resume and "quorum" not in is_given:
            rest["quorum"] = simulation.flower.quorum
        flwr = flwr or (None if python else simulation.flower.flwr)
    read = simulation.app if simulation else read_app(app)
    rest["clients"] = rest["clients"] or read.clients or 0
    options = SimulationOptions(**rest)
    if not 1 <= options.clients <= _MOST_CLIENTS:
        raise click.UsageError(
            f"Give --clients: the app sets no options.num-supernodes from 1 to {_MOST_CLIENTS:,}."
        )
    if python and flwr:
        raise click.UsageError("Give --python or --flwr, not both: nothing is installed into that Python.")
    if options.workers and options.workers_per_gpu:
        raise click.UsageError("Give --workers or --workers-per-gpu, not both.")
    if options.address and run_on:
        raise click.UsageError("Give --address or --run-on, not both: --run-on starts a Ray of its own.")
    if options.address and options.engine != "ray":
        raise click.UsageError("--address needs --engine ray.")
    overrides |= {f"run_config.{key}": value for key, value in read_run_config(read, run_config).items()}
    display = Display()
    if simulation:
        overrides = simulation.overrides(options.clients, section_of(overrides, "run_config"))
        simulation.tell(display)
    backend = SimulatedBackend(read, options, display, python, flwr, hosts=hosts)
    if run_on:
        from e2cfl.cli.run_on import on_hosts

        backend = on_hosts(backend, run_on, yes, chooses_engine="engine" not in is_given)
    with backend:
        if not switch("no_report"):
            load_in_background()
        folder = new_results_folder(parent_of_results(app, output))
        source = simulation.scenario if simulation else None
        trial = Trial(folder, read.folder, source, overrides, seed, resumes=resume)
        # Within the block, so that the results are named even if hosts cannot be freed.
        conclude(backend.run(trial, display).results)


def _given_on_the_command_line() -> set[str]:
    context, source = click.get_current_context(), click.core.ParameterSource.COMMANDLINE
    return {name for name in context.params if context.get_parameter_source(name) == source}


def parent_of_results(app: Path, output: Path | None) -> Path:
    if output is None:
        return app.parent if Path.cwd().is_relative_to(app) else Path.cwd()
    try:
        output.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise E2cflError(f"--output: cannot make {output}: {error.strerror}", "name another folder") from None
    return output.resolve()


def conclude(results: "Results") -> None:
    if has_report := not switch("no_report"):
        from e2cfl.report.page import write_report

        write_report([results.folder], results.folder / REPORT)
    manifest = results.manifest
    assert manifest.simulation
    workers, replaced = manifest.simulation.workers, manifest.simulation.replaced_workers
    if shares := [each.busy_seconds / each.seconds for each in workers if each.seconds]:
        listed = ", ".join(f"{share:.0%}" for share in shares)
        spread = f"{min(shares):.0%} to {max(shares):.0%}"
        echo_err(f"Workers were busy {listed if len(shares) <= _WORKERS_LISTED else spread} of the time.")
    if replaced:
        echo_err(f"Workers replaced for their size: {replaced}.")
    for failure in manifest.phases[-1].errors:
        echo_err(f"\n{failure}\n")
    ending = "was interrupted" if manifest.status == "interrupted" else manifest.status
    echo_err(f"The simulation {ending}. Results and logs: {short_path(results.folder)}")
    if has_report:
        echo_err(f"Report: {short_path(results.folder / REPORT)}")
    with suppress(OSError):
        click.echo(results.folder)
    if manifest.status != "succeeded":
        sys.exit(INTERRUPTED if manifest.status == "interrupted" else FAILED)
