"""Runs e2cfl's command line in forks of one process, which spares each run a second of imports.

The fakes' machines are imaginary here, so SSH to them is answered in place. Pauses between polls are cut
short, and Ansible's syntax check is left out. All that talks to a provider or keeps the journal is real.
"""

import gc
import json
import os
import pkgutil
import sys
import traceback
from contextlib import suppress
from importlib import import_module

from e2cfl.deployment.ssh import Ssh
from e2cfl.system import parallel
from tests.e2e.clouds import own_faults


def main():
    real_pause, real_run = parallel.pause, Ssh.run
    parallel.pause = lambda seconds: real_pause(min(seconds, 0.001))

    def run(self, name, *arguments, **options):
        host = next(host for host in self._journal.record.hosts if host.name == name)
        if not host.login.proxy_command:
            return f" inet6 {host.ipv6}/64"
        return real_run(self, name, *arguments, **options)

    Ssh.run = run
    import_module("e2cfl.workflow.syntax").check_syntax = lambda *arguments: None
    for package in ("cli", "providers.g5k", "providers.scaleway"):
        for module in pkgutil.iter_modules(import_module(f"e2cfl.{package}").__path__):
            import_module(f"e2cfl.{package}.{module.name}")
    _warm_up()
    gc.freeze()
    for line in sys.stdin:
        order = json.loads(line)
        pid = os.fork()
        if not pid:
            _become_command(order)
        print(pid, flush=True)
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)


def _warm_up():
    from pydantic import BaseModel

    from e2cfl.providers.registry import installed

    for library in ("enoslib", "netrc"):
        import_module(library)
    templates = import_module("e2cfl.reporting.page")._templates()
    for name in templates.list_templates(extensions=["j2"]):
        templates.get_template(name)
    for name in ("inventory", "playbook"):
        import_module("e2cfl.workflow.render")._templates().get_template(f"{name}.yml.j2")
    installed()
    models = [BaseModel]
    for model in models:
        models += model.__subclasses__()
        if model.__module__.startswith("e2cfl"):
            model.model_rebuild()


def _become_command(order):
    code = 70
    try:
        os.setsid()
        os.chdir(order["folder"])
        os.environ.update(order["environment"])
        os.dup2(os.open(order["terminal"] or os.devnull, os.O_RDONLY), 0)
        for descriptor, name in ((1, "stdout"), (2, "stderr")):
            os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_TRUNC), descriptor)
        sys.stdin = open(0)  # noqa: SIM115
        if order["request_seconds"]:
            for module in ("g5k.api", "scaleway.api"):
                import_module(f"e2cfl.providers.{module}").REQUEST_SECONDS = order["request_seconds"]
        if not order["watchdog"]:
            for module in ("backends.hosts.run", "cli.extend"):
                import_module(f"e2cfl.{module}").start_watchdog = lambda journal: None
        if order["own_fault"]:
            own_faults.arm(*order["own_fault"])
        sys.argv = ["e2cfl", *order["arguments"]]
        import_module("e2cfl.cli.main").main()
    except SystemExit as end:
        code = end.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        for stream in (sys.stdout, sys.stderr):
            with suppress(OSError):
                stream.flush()
        os._exit(code)


if __name__ == "__main__":
    main()
