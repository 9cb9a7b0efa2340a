"""Apps' environments, made with real uv from stand-in wheels, for a host that has a cache of its own."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from packaging.version import Version
from uv import find_uv_bin

from e2cfl.errors import E2cflError
from e2cfl.flower.app import read_app
from e2cfl.flower.environment.installation import plan_installations
from e2cfl.flower.environment.lock import System
from e2cfl.flower.environment.resolver import Resolver
from e2cfl.flower.environment.survey import Survey
from e2cfl.flower.releases import TESTED
from e2cfl.flower.runtime_files import RUNTIME
from e2cfl.progress import Progress
from e2cfl.runtime.common.installing.environment import activation, make_environment
from tests.flower.packages import private_index, write, write_package, write_wheel

COMPONENTS = 'tool.flwr.app.components = {serverapp = "demo:server", clientapp = "demo:client"}'


class Lab:
    def __init__(self, folder):
        self.folder, self.app, self.wheels = folder, folder / "my lab/app", folder / "wheels"
        self.cache = folder / "host's cache"

    def write_app(self, *dependencies, more=""):
        project = f'project = {{name = "demo", version = "1", dependencies = {["flwr", *dependencies]}}}'
        write(self.app, {"pyproject.toml": f"{project}\n{COMPONENTS}\n{more}", "demo.py": ""})

    def facts(self, resolver):
        survey = Survey(resolver, str(self.cache), {})
        variables = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.defpath}"}
        return survey.read(
            subprocess.check_output(survey.script, shell=True, env=variables, text=True, timeout=60)
        )

    def evaluate(self, expression, **options):
        """Install as a host does, and return what the expression is there. `_` imports a module."""
        before = self._users_files()
        resolver = Resolver(read_app(self.app), Progress(), **options)
        planned = plan_installations(resolver, {"host": self.facts(resolver)})
        self.installation = planned.by_host["host"]
        for file in self.installation.for_ansible()["files"]:
            Path(file["dest"]).mkdir(parents=True)
            shutil.copy(file["src"], file["dest"])
        made = make_environment(self.installation.order, print)
        assert self._users_files() == before
        roots = list(map(str, resolver.app.code(is_compiled=planned.own.app_is_compiled).search_path))
        program = (
            f"import importlib, sys; sys.path[:0] = {roots}; _ = importlib.import_module; print({expression})"
        )
        variables = activation(made, self.folder / "no runtime", {})
        return subprocess.check_output(
            [made["python"], "-Bc", program], env=variables, text=True, timeout=60
        ).strip()

    def _users_files(self):
        return {file: file.stat().st_mtime_ns for file in self.app.parent.rglob("*")}


@pytest.fixture
def lab_with_index(tmp_path, monkeypatch):
    lab = Lab(tmp_path)
    monkeypatch.setenv("PIP_FIND_LINKS", str(lab.wheels))
    write_wheel(
        lab.wheels, "flwr", "9.0", "Provides-Extra: simulation", "Requires-Dist: ray; extra == 'simulation'"
    )
    return lab


@pytest.fixture
def lab(lab_with_index, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    write_wheel(lab_with_index.wheels, "flwr", "1.36.1")
    for version in ("1.0", "2.0"):
        write_wheel(lab_with_index.wheels, "tool", version)
    return lab_with_index


def test_the_app_gets_its_newest_flower_without_ray_unless_the_user_chooses(lab):
    lab.write_app("flwr[simulation]>=2")
    assert lab.evaluate("_('flwr').VALUE") == "9.0"
    assert lab.evaluate("_('flwr').VALUE", flower="1.36") == "1.36.1"


def test_by_default_the_app_gets_the_newest_tested_flower_that_it_can_have(lab):
    for version in ("1.25.0", "1.42.0", "1.42.1", "1.43.0"):
        write_wheel(lab.wheels, "flwr", version)
    write_wheel(lab.wheels, "picky", "1.0", "Requires-Dist: flwr<1.40")
    releases = {"flwr>=1.20": "1.42.1", "picky": "1.25.0", "flwr>=1.30,<1.40": "1.36.1", "flwr>1.42.1": "9.0"}
    for dependency, release in releases.items():
        lab.write_app(dependency)
        assert Resolver(read_app(lab.app), Progress()).default_lock(System.here()).flower == release


def test_the_users_constraints_hold_beside_the_tested_flower(lab, monkeypatch):
    write_wheel(lab.wheels, "flwr", "1.42.0")
    monkeypatch.setenv("PIP_CONSTRAINT", str(write(lab.folder, {"pins.txt": "tool<2"}) / "pins.txt"))
    lab.write_app("tool")
    assert lab.evaluate("_('flwr').VALUE, _('tool').VALUE") == "1.42.0 1.0"


def test_the_tested_releases_are_those_of_the_speed_ups():
    table = tomllib.loads((RUNTIME / "speedups/versions.toml").read_text())
    assert [*TESTED] == sorted(table, key=Version, reverse=True)


@pytest.mark.parametrize(
    ("dependency", "more"),
    [("lab", "tool.uv.sources.lab = {path = '../lab', editable = true}"), ("lab @ URI", "")],
    ids=["source", "url"],
)
def test_a_path_dependency_and_its_own_are_never_stale(lab, dependency, more):
    folder = lab.app.with_name("lab")
    write_package(folder, "lab", "from base import VALUE", ["base"], "tool.uv.sources.base.path = '../base'")
    lab.write_app(dependency.replace("URI", folder.as_uri()), more=more)
    write_package(lab.app.with_name("base"), "base", "VALUE = 1")
    assert lab.evaluate("_('lab').VALUE") == "1"
    write_package(lab.app.with_name("base"), "base", "VALUE = 2")
    assert lab.evaluate("_('lab').VALUE") == "2"
    write_package(lab.app.with_name("base"), "base", "from tool import VALUE", ["tool<2"])
    assert lab.evaluate("_('lab').VALUE") == "1.0"


def test_a_wheel_that_is_built_again_under_its_name_is_installed_again(lab):
    lab.write_app("mine", "tool==2.0", more="tool.uv.sources.mine.path = 'vendor/mine-1-py3-none-any.whl'")
    for value in ("1", "22"):
        write_wheel(lab.app / "vendor", "mine", "1", source=f"VALUE = {value}")
        write_wheel(lab.wheels, "tool", "2.0", source=f"VALUE = {value}")
        assert lab.evaluate("_('mine').VALUE, _('tool').VALUE") == f"{value} {value}"


def test_a_workspaces_lock_and_members_are_used(lab):
    root = lab.app.parent
    write(root, {"pyproject.toml": "tool.uv.workspace.members = ['app', 'libs/*']"})
    write_package(root / "libs/lab", "lab", "from tool import VALUE", ["tool"])
    write_wheel(lab.wheels, "helper", "3")
    lab.write_app(
        "lab", "flwr==9.0", more="tool.uv.sources.lab.workspace = true\ndependency-groups.dev = ['helper']"
    )
    lock = [
        find_uv_bin(),
        "lock",
        "--no-index",
        "-f",
        lab.wheels,
        "-P",
        "tool==1.0",
        "--python",
        sys.executable,
    ]
    subprocess.run(lock, cwd=root, check=True, timeout=60)
    assert lab.evaluate("_('lab').VALUE, _('helper').VALUE") == "1.0 3"


def test_a_git_dependency_is_built_on_the_controller(lab):
    folder = write_package(lab.folder / "repository/inner", "lab", "VALUE = 5").parent
    git = "git init -q && git add . && git -c user.name=test -c user.email=test@example.org commit -qm first"
    subprocess.run(git, shell=True, cwd=folder, check=True, timeout=60)
    lab.write_app(f"lab @ git+{folder.as_uri()}#subdirectory=inner")
    assert lab.evaluate("_('lab').VALUE") == "5"


def test_an_app_under_src_is_installed_too_and_its_edits_need_no_build(lab):
    built = set()
    for value in ("1", "2"):
        write_package(lab.app, "demo", f"VALUE = {value}", ["flwr"], COMPONENTS)
        assert lab.evaluate("_('demo').VALUE, _('importlib.metadata').version('demo')") == f"{value} 1.0"
        built.add(*lab.installation.order.own)
    assert len(built) == 1


def test_a_private_index_serves_the_controller_and_its_password_goes_no_further(lab_with_index, monkeypatch):
    lab = lab_with_index
    write_wheel(lab.folder / "index/secret", "secret", "4")
    lab.write_app("secret")
    with private_index(lab.folder / "index", "me:hunter2") as url:
        monkeypatch.setenv("PIP_CONFIG_FILE", str(write(lab.folder, {"pip.conf": ""}) / "pip.conf"))
        monkeypatch.setenv("PIP_INDEX_URL", url)
        assert lab.evaluate("_('secret').VALUE") == "4"
    assert "secret-4-py3-none-any.whl" in [file.name for file in lab.installation.files]
    assert "hunter2" not in repr(lab.installation)
    assert lab.evaluate("_('secret').VALUE") == "4" and not lab.installation.files


@pytest.mark.parametrize("way", ["url", "index", "variables"])
def test_a_password_in_the_project_serves_the_controller_and_is_in_no_package(
    lab_with_index, monkeypatch, way
):
    lab = lab_with_index
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("PIP_INDEX_URL", lab.wheels.as_uri())
    write_wheel(lab.folder / "index/private", "private", "4", source=f"VALUE = {way!r}")
    with private_index(lab.folder / "index", "me:s3cr3t-w0rd") as url:
        if way == "variables":
            url = url.replace("me:s3cr3t-w0rd@", "")
            monkeypatch.setenv("UV_INDEX_LAB_USERNAME", "me")
            monkeypatch.setenv("UV_INDEX_LAB_PASSWORD", "s3cr3t-w0rd")
        needs, more = f"private @ {url}private/private-4-py3-none-any.whl", COMPONENTS
        if way != "url":
            needs = "private"
            more += f'\ntool.uv.index = [{{name = "lab", url = "{url}", explicit = true}}]'
            more += '\ntool.uv.sources.private = {index = "lab"}'
        write_package(lab.app, "demo", "", ["flwr", needs], more)
        write(lab.app, {"src/demo/db.yaml": "password: s3cr3t-w0rd", "src/demo/.env": "A_TOKEN=s3cr3t-w0rd"})
        assert lab.evaluate("_('private').VALUE") == way
    (own,) = lab.installation.order.own
    with zipfile.ZipFile(lab.cache / own) as wheel:
        assert "demo/db.yaml" in wheel.namelist()
        assert not [name for name in wheel.namelist() if b"s3cr3t" in wheel.read(name)]
    assert "s3cr3t" not in repr(lab.installation)


def test_hosts_of_other_kinds_get_the_same_versions_or_are_named(lab):
    here = System.here()
    write_wheel(lab.wheels, "tool", "3.0", "Requires-Python: >=3.12")
    write_wheel(lab.wheels, "tool", "2.5", tag=f"py3-none-manylinux_2_28_{here.machine}")
    lab.write_app("tool")
    resolver = Resolver(read_app(lab.app), Progress())
    facts = lab.facts(resolver)
    hosts = {
        "old": replace(facts, system=System(17, here.machine), pythons={"3.11": "/old"}),
        "new": replace(facts, pythons={"3.13": "/new"}),
    }
    planned = plan_installations(resolver, hosts).by_host
    versions = {name: (each.lock.python, each.lock.downloads[-1].version) for name, each in planned.items()}
    assert versions == {"old": ("3.11", "2.0"), "new": ("3.13", "2.0")}

    hosts = {"a": replace(facts, pythons={"3.11": "/a"}), "b": replace(facts, system=System(40, "aarch64"))}
    lab.write_app("tool==2.5")
    with pytest.raises(E2cflError, match=r"b \(aarch64\) cannot have the versions"):
        plan_installations(Resolver(read_app(lab.app), Progress()), hosts)


def test_the_python_is_one_that_the_packages_exist_for(lab):
    write_wheel(lab.wheels, "picky", "1", tag="cp310-none-any")
    lab.write_app("picky")
    assert Resolver(read_app(lab.app), Progress()).default_lock(System.here()).python == "3.10"


@pytest.mark.slow
def test_setuptools_projects_with_dynamic_dependencies_leave_their_folders_alone(lab_with_index):
    lab, folder = lab_with_index, lab_with_index.app.with_name("old-style")
    write(lab.app.parent, {"VERSION": "0.3"})
    setup = (
        "from setuptools import *\nsetup(name='old', version=open('../VERSION').read(), py_modules=['old'])"
    )
    project = f"""
        build-system = {{requires = ["setuptools"], build-backend = "setuptools.build_meta"}}
        project = {{name = "demo", version = "1", dynamic = ["dependencies"]}}
        tool.setuptools.dynamic.dependencies.file = ["requirements.txt"]
        tool.setuptools.package-dir = {{demo = "code"}}
        {COMPONENTS}
    """
    requirements = f"flwr[simulation]==9.0\nold @ {folder.as_uri()}\n"
    for value in ("1", "2"):
        write(folder, {"setup.py": setup, "old.py": f"VALUE = {value}"})
        files = {
            "pyproject.toml": project,
            "requirements.txt": requirements,
            "code/__init__.py": f"OWN = {value}",
        }
        write(lab.app, files)
        assert lab.evaluate("_('old').VALUE, _('demo').OWN") == f"{value} {value}"
