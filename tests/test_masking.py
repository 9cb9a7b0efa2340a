import html
import json
import os
import pickle
import shlex
from datetime import UTC, datetime
from urllib.parse import quote_plus

import pytest
import yaml

from e2cfl.results.folder import Results
from e2cfl.results.manifest import TrialEntry
from e2cfl.results.secrets import FolderMasker
from e2cfl.runs.recorded import recorded_request
from e2cfl.scenario.envfile import load_env_file
from e2cfl.system import masking
from e2cfl.system.masking import current_secrets, masked

ODD = 'it\'s "é" <a&b>\\/ 100%'


@pytest.fixture(autouse=True)
def _no_other_secret(monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    monkeypatch.setattr(masking, "_remembered", {})


@pytest.mark.parametrize("name", ["HF_TOKEN", "wandb_api_key", "SCW_SECRET_KEY", "PGPASSWORD", "APIKEY2"])
def test_a_name_that_says_so_makes_a_secret(name):
    os.environ[name] = "a-long-value"
    assert masked(masked("xa-long-valuex")) == f"xMASKED_{name}x"


@pytest.mark.parametrize(
    "variable",
    [
        "MAX_TOKENS=100000",
        "USE_TOKEN=False",
        "KEY=a",
        "KEY_DIR=/tmp",
        "TOKENIZER=bert-base",
        "MODEL=bert-base",
        "TARGET_KEY=accuracy",
        "SORT_KEY=server_top1_accuracy",
        "PAD_TOKEN=padding",
        "METRIC_KEY=secret_sharing_seconds",
    ],
)
def test_a_setting_is_left_alone(variable):
    name, value = variable.split("=")
    os.environ[name] = value
    assert masked(f"is {value}") == f"is {value}"


@pytest.mark.parametrize(
    "write",
    [str, repr, json.dumps, html.escape, shlex.quote, quote_plus, lambda text: json.dumps(json.dumps(text))],
)
def test_it_is_found_however_it_is_quoted(write):
    os.environ["PASSWORD"] = ODD
    assert masked(write(ODD)).strip("'\"\\") == "MASKED_PASSWORD"


def test_what_is_masked_stays_valid():
    os.environ |= {"PASSWORD": ODD, "TOKEN": "abcdefgh", "LONGER_TOKEN": "abcdefghij"}
    text = yaml.safe_dump([ODD, "abcdefgh", "abcdefghij"], allow_unicode=True)
    assert yaml.safe_load(masked(text)) == ["MASKED_PASSWORD", "MASKED_TOKEN", "MASKED_LONGER_TOKEN"]


def test_a_short_one_is_masked_only_where_it_stands_alone():
    os.environ |= {"PASSWORD": "1234", "SECRET": "loss"}
    assert (
        masked("-p 1234. 0.1234 51234 glossy a\\nloss")
        == "-p MASKED_PASSWORD. 0.1234 51234 glossy a\\nMASKED_SECRET"
    )


def test_each_line_of_a_long_one_is_masked():
    os.environ["SSH_KEY"] = "first line\nsecond line\n"
    assert masked("host | second line") == "host | MASKED_SSH_KEY"


def test_a_files_value_is_secret_even_when_the_environment_overrides_it(tmp_path):
    os.environ["HF_TOKEN"] = "from-the-shell"
    (tmp_path / ".e2c_env").write_text("HF_TOKEN=from-the-file\n")
    load_env_file(tmp_path)
    assert masked("from-the-shell from-the-file") == "MASKED_HF_TOKEN MASKED_HF_TOKEN"


def test_a_folder_loses_its_secrets_and_nothing_else(tmp_path):
    os.environ["TOKEN"] = "a-long-value"
    (results := tmp_path / "results").mkdir()
    (tmp_path / "outside").write_text("a-long-value")
    (results / "link").symlink_to(tmp_path / "outside")
    (results / "hard-link").hardlink_to(tmp_path / "outside")
    (results / "empty").touch()
    (results / "run.sh").write_bytes(b"caf\xe9 a-long-value\r\nend")
    (results / "run.sh").chmod(0o750)
    (results / "model.pt").write_bytes(model := pickle.dumps("a-long-value", protocol=2))
    masker = FolderMasker(results, current_secrets())
    masker.mask_new_files()
    assert (results / "run.sh").read_bytes() == b"caf\xe9 MASKED_TOKEN\r\nend"
    assert (results / "run.sh").stat().st_mode & 0o777 == 0o750
    assert [(results / name).read_text() for name in ("link", "hard-link")] == [
        "a-long-value",
        "MASKED_TOKEN",
    ]
    assert (results / "model.pt").read_bytes() == model
    [warning] = masker.warnings.values()
    assert warning.startswith("model.pt holds the value of TOKEN")

    with (results / "run.sh").open("a") as file:
        file.write(" a-long-value")
    masker.mask_new_files()
    assert (results / "run.sh").read_bytes().endswith(b"end MASKED_TOKEN")
    assert len(list(results.iterdir())) == 5


def test_a_password_of_digits_spoils_no_measurement(tmp_path):
    os.environ["PASSWORD"] = "1234"
    (tmp_path / "login.log").write_text("password 1234\n")
    with (tmp_path / "metrics.jsonl").open("w") as still_open:
        print('{"bytes": 1234}', file=still_open, flush=True)
        FolderMasker(tmp_path, current_secrets()).mask_new_files()
        print('{"bytes": 5}', file=still_open)
    assert (tmp_path / "metrics.jsonl").read_text() == '{"bytes": 1234}\n{"bytes": 5}\n'
    assert (tmp_path / "login.log").read_text() == "password MASKED_PASSWORD\n"


@pytest.mark.parametrize("password", ["a-long-value", "succeeded", str(datetime.now(UTC).year)])
def test_a_masked_manifest_opens_and_can_be_run_again(tmp_path, password):
    os.environ["PASSWORD"] = password
    results = Results.begin(tmp_path, tmp_path, None, 1)
    results.manifest.trials.append(
        TrialEntry(backend="hosts", overrides={"run_config.login": f"ftp://me:{password}@host"})
    )
    results.manifest.command.append(f"login=ftp://me:{password}@host")
    with results.phase("simulate"):
        pass
    results.finish()
    assert not [file for file in tmp_path.glob("*.json") if f"me:{password}" in file.read_text()]
    manifest = Results.reopen(tmp_path).manifest
    assert (manifest.status, manifest.started) == ("succeeded", results.manifest.started)
    assert recorded_request(tmp_path, manifest).overrides == {"run_config.login": f"ftp://me:{password}@host"}


@pytest.mark.parametrize("password", ["accuracy", "val_loss", "0.25"])
def test_a_password_that_is_an_ordinary_word_spoils_no_result(tmp_path, password):
    os.environ["DB_PASSWORD"] = password
    texts = {"metrics.jsonl": f'{{"{password}": 0.25}}', "train.py": f'log("{password}")', "a.log": password}
    for name, text in (texts | {"run.sh": f"DB_PASSWORD={password}"}).items():
        (tmp_path / name).write_text(text)

    FolderMasker(tmp_path, current_secrets()).mask_new_files()

    hidden = {"a.log": "MASKED_DB_PASSWORD", "run.sh": "DB_PASSWORD=MASKED_DB_PASSWORD"}
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == texts | hidden


@pytest.mark.parametrize(
    "url",
    [
        "postgres://ada:s3cr3t@db",
        "redis://:s3cr3t@db",
        "https://ada:s3c@r3t@[::1]/a",
        "https://s3cr3t0123456789abcdef@lab.example/a.git",
        "https://lab.example/a?v=1&X-Amz-Signature=s3cr3t0123&b=2",
    ],
)
def test_a_urls_secret_is_masked_in_what_was_printed_though_no_variable_has_it(tmp_path, url):
    (tmp_path / "run.log").write_text(f"cannot reach {url}: ask ada@lab.example\n")
    (tmp_path / "metrics.jsonl").write_text(json.dumps({"errors": [f"cannot reach {url}"]}) + "\n")
    FolderMasker(tmp_path, current_secrets()).mask_new_files()
    texts = [file.read_text() for file in tmp_path.iterdir()]
    assert all("MASKED_" in text and "s3c" not in text and "r3t" not in text for text in texts)
    assert (tmp_path / "run.log").read_text().endswith(": ask ada@lab.example\n")


def test_no_secret_renames_a_metric(tmp_path):
    os.environ["PASSWORD"] = "server_top1_accuracy"
    (file := tmp_path / "metrics.jsonl").write_text(line := '{"metrics": {"server_top1_accuracy": 0.5}}\n')
    FolderMasker(tmp_path, current_secrets()).mask_new_files()
    assert file.read_text() == line
