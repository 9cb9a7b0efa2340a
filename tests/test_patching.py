"""A library that differs from the tested release is named, and not patched in silence."""

import tomllib
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import pytest

from e2cfl.errors import E2cflError
from e2cfl.system.patching import patch
from e2cfl.workflow import live

PATCHED = ("ansible-core", "enoslib", "python-grid5000", "scaleway", "scaleway-core")


@pytest.mark.parametrize("name", PATCHED)
def test_a_patched_library_is_pinned_to_the_release_under_test(name):
    project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
    assert f"{name}=={version(name)}" in project["dependencies"]


def test_a_patch_returns_what_it_replaced_and_refuses_another_name_or_signature():
    owner = SimpleNamespace(send=lambda path, body: "old")
    for name, parameters in (("post", ""), ("send", "body path")):
        with pytest.raises(E2cflError, match=f"SimpleNamespace.{name} is not as e2cfl expects"):
            patch(owner, name, print, parameters)
    assert patch(owner, "send", print, "path body")(1, 2) == "old"
    assert vars(owner) == {"send": print}


def test_the_live_output_is_spliced_into_the_command_module_or_refused(tmp_path, monkeypatch):
    commands = live.LiveCommands(None, "0123456789ab")
    assert ".e2cfl-0123456789ab" in (commands.write_module(tmp_path / "out") / "command.py").read_text()

    stock = Path(find_spec("ansible").origin).with_name("modules") / "command.py"
    (tmp_path / "modules").mkdir()
    changed = stock.read_text().replace("basic import AnsibleModule", "basic import AnsibleModule, env")
    (tmp_path / "modules/command.py").write_text(changed)
    monkeypatch.setattr(live, "find_spec", lambda _: SimpleNamespace(origin=tmp_path / "__init__.py"))
    with pytest.raises(E2cflError, match="Ansible's command module"):
        commands.write_module(tmp_path / "out")


def test_a_scaleway_sdk_that_sends_requests_another_way_is_refused(no_route, monkeypatch):
    from scaleway_core.api import API

    from e2cfl.providers.scaleway.api import Api
    from e2cfl.providers.scaleway.credentials import Credentials

    credentials = Credentials("a test", "key", "secret", "http://127.0.0.1:9", "project", None, None, None)
    Api(credentials)
    monkeypatch.setattr(API, "_request", lambda self, request: None)
    with pytest.raises(E2cflError, match="_request is not as e2cfl expects"):
        Api(credentials)
