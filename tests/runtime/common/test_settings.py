import json
import os

import pytest

from e2cfl.runtime.common.app.run_config import typed_like
from e2cfl.runtime.common.errors import RunError
from e2cfl.runtime.common.installing import host_survey
from e2cfl.runtime.common.installing.pip_settings import index_options, uv_variables

DEFAULTS = {"rounds": 1, "mu": 0, "rate": 0.1, "name": "a", "layers": [1], "model": {"deep": True}}


def test_a_command_line_and_yaml_give_the_same_settings():
    text = {
        "rounds": "3",
        "mu": "0.25",
        "rate": "1",
        "name": "true",
        "layers": "[2, 3]",
        "model.deep": "False",
    }
    native = {"rounds": 3, "mu": 0.25, "rate": 1, "name": True, "layers": [2, 3], "model": {"deep": False}}
    expected = '{"rounds": 3, "mu": 0.25, "rate": 1.0, "name": "true", "layers": [2, 3], "model.deep": false}'
    assert [json.dumps(typed_like(DEFAULTS, each)) for each in (text, native)] == [expected] * 2


@pytest.mark.parametrize(
    "wrong", [{"rounds": "many"}, {"rounds": True}, {"model": {"deep": 2}}, {"runds": 1}]
)
def test_a_setting_that_does_not_fit_is_refused(wrong):
    with pytest.raises(RunError, match="run_config"):
        typed_like(DEFAULTS, wrong)


def test_pips_settings_reach_uv_in_pips_order(tmp_path):
    (tmp_path / ".config/pip").mkdir(parents=True)
    (tmp_path / ".config/pip/pip.conf").write_text(
        "[global]\nindex-url = https://user.test/simple\nfind_links =\n  /a\n  /b\ncert = /user.pem\n"
        "proxy = http://p%40ss@proxy.test:3128\n[install]\nindex-url = https://install.test/simple\n",
        encoding="utf-8-sig",
    )
    environment = {"HOME": str(tmp_path), "PIP_CERT": "/variable.pem", "PIP_NO_INDEX": "1"}

    variables = uv_variables(environment)

    assert variables["UV_DEFAULT_INDEX"] == "https://install.test/simple"
    assert (variables["UV_FIND_LINKS"], variables["SSL_CERT_FILE"]) == ("/a,/b", "/variable.pem")
    assert variables["https_proxy"] == "http://p%40ss@proxy.test:3128"
    assert index_options(environment) == ["--no-index"]
    assert uv_variables(environment | {"UV_DEFAULT_INDEX": "own"})["UV_DEFAULT_INDEX"] == "own"
    assert "UV_FIND_LINKS" not in uv_variables(environment | {"PIP_CONFIG_FILE": os.devnull})


@pytest.mark.parametrize(
    ("gigabytes", "in_use", "chosen"),
    [((200, 900), None, 0), ((12, 900), None, 1), ((12, 900), 0, 0), ((2, 900), 0, 1), ((9, 3), None, 0)],
)
def test_environments_go_where_there_is_room(tmp_path, monkeypatch, gigabytes, in_use, chosen):
    places = [tmp_path / "var", tmp_path / "tmp"]
    folders = [place / f"e2cfl-cache-{os.getuid()}" for place in places]
    for place in [*places, *([] if in_use is None else [folders[in_use]])]:
        place.mkdir()
    monkeypatch.setattr(host_survey, "_PLACES", places)
    monkeypatch.setattr(host_survey, "_free_bytes", lambda folder: gigabytes[places.index(folder)] * 10**9)

    assert host_survey.choose_cache(None) == folders[chosen]
