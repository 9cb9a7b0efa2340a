"""Which files hold credentials. The keys are made up."""

import hashlib
import json
import os

import pytest
from dotenv import dotenv_values

from e2cfl.flower.app import read_app
from e2cfl.flower.secrets import without_credentials
from e2cfl.progress import Progress
from e2cfl.runs.inputs import keep_inputs, read_inputs
from e2cfl.system import masking
from e2cfl.system.credentials import files_with_credentials
from tests.flower.packages import write

HASHES = [hashlib.sha1(bytes(size)).hexdigest() for size in range(8)]
HEX, MIXED, UUID = HASHES[0], "q7Zr2LmX9vKp4TnB8wYc", "7c1f0a52-9be3-4d68-a1c7-5e20d94b3f86"
AWS = "AKIA" + "Q7ZR2LMX9VKP4TNB"
PEM = "-----BEGIN {0} KEY-----\n{1}\n-----END {0} KEY-----\n".format("OPENSSH PRIVATE", MIXED * 3)
PADDING = "# A line of an ordinary program.\n" * 3000
PROJECT = """
project = {name = "demo", version = "1", dependencies = ["flwr"]}
tool.flwr.app.components = {serverapp = "demo:server", clientapp = "demo:client"}
"""


def notebook(*lines):
    return json.dumps({"cells": [{"source": lines, "id": UUID, "outputs": [{"image/png": MIXED * 9000}]}]})


SECRET = {
    ".env": ("DB_PASS='a b;c,d 12'", "a b;c,d 12"),
    ".env~": (f"SERVICE={MIXED}", MIXED),
    "prod.env.bak": ("export API_TOKEN=letmein99", "letmein99"),
    "deploy": (PEM, MIXED * 3),
    "gcp.json": (json.dumps({"private_key": PEM}), MIXED * 3),
    "kaggle (1).json": (json.dumps({"username": "ada", "key": HEX[:32]}), HEX[:32]),
    "accessKeys.csv": (f"Access key ID,Secret access key\n{AWS},{MIXED * 2}", AWS),
    "scw.yaml": (f"secret_key: {UUID}", UUID),
    "kubeconfig": (f"user:\n  client-key-data: {MIXED * 4}", MIXED * 4),
    "docker.json": (json.dumps({"auths": {"lab": {"auth": MIXED * 2}}}), MIXED * 2),
    "pip.ini": ("index-url = https://ada:p%40ss-w0rd@lab.example/simple", "p@ss-w0rd"),
    "uv.toml": (f'index-url = "https://{HEX}@lab.example/simple"', HEX),
    "requirements.txt": (f"tool @ https://lab.example/tool.whl?private_token={MIXED}", MIXED),
    ".netrc": ("machine lab login ada password letmein", "letmein"),
    "db.yaml": ("db:\n  password: letmein", "letmein"),
    "wandb_key.txt": (HEX + "\n", HEX),
    "setup.sh": (f"export WANDB_KEY={HEX}", HEX),
    "notes.md": (f"curl -H 'Authorization: Bearer {MIXED * 2}'", MIXED * 2),
    "login.py": (f'{PADDING}wandb.login(key="{HEX}")', HEX),
    "typed.py": (f'{PADDING}api_key: str = "{MIXED}"', MIXED),
    "default.py": (f'os.environ.get("COMET_API_KEY", "{MIXED}")', MIXED),
    "try.ipynb": (notebook("import os\n", f'os.environ["COMET_API_KEY"] = "{MIXED}"\n'), MIXED),
}
ORDINARY = {
    "uv.lock": "".join(
        f'{{ url = "https://a.example/{each}/a.whl", hash = "sha256:{each}" }}\n' for each in HASHES
    ),
    "package-lock.json": json.dumps({"js-tokens": "^4.0.0", "integrity": f"sha512-{MIXED * 4}=="}),
    "explore.ipynb": notebook("token = tokenizer(text)\n", f'revision = "{HEX}"\n'),
    "config.yaml": f"class_token: learned_position_embedding\nrevision: {HEX}\npassword: null",
    "tokenizer_config.json": json.dumps({"unk_token": "@@UNKNOWN@@", "replace_token": "@@PLACE_HOLDER@@"}),
    "vocab.json": json.dumps({"token": 19204, "password": 20786, "secret": 3595}),
    "id_to_token.json": json.dumps({"0": "the", "1": "of"}),
    "scenes.json": json.dumps([{"token": each, "sample_token": each[::-1]} for each in HASHES]),
    "ner.jsonl": json.dumps({"token": "Washington,D.C.2024"}),
    "phishing.csv": "url,label\nhttp://paypal.com:signin-2024@evil.example/,1",
    "spam.txt": "Your password: expired. The secret: eat less!",
    "answers.key": "art.40001 art%1:06:00::\nart.40002 art%1:04:00::\n",
    "proteins.fasta": f">1\nMK{AWS}LLV",
    "ca.pem": f"-----BEGIN CERTIFICATE-----\n{MIXED * 3}\n-----END CERTIFICATE-----\n",
    "id_rsa.pub": f"ssh-rsa {MIXED * 9} ada@laptop",
    "secagg.py": 'SECRET_KEY = "secret_key"\nsecret = "shamir_secret_shares"\nos.getenv("HF_TOKEN", "")',
    "names.py": 'wanted = ["HF_TOKEN", "WANDB_API_KEY", "DB_PASSWORD", "SCW_SECRET_KEY", "AWS_REGION_2"]',
    "parse.js": "const token = lexer.nextToken2(source); user.password = form.password.value;",
    "train.sh": 'export HF_TOKEN="$1" TARGET_KEY=accuracy FIRST_PASS=true',
}


@pytest.fixture(autouse=True)
def _no_other_secret(monkeypatch, tmp_path_factory):
    monkeypatch.setattr(os, "environ", {"E2C_CACHE_DIR": str(tmp_path_factory.mktemp("cache"))})
    monkeypatch.setattr(masking, "_remembered", {})


@pytest.mark.parametrize("name", SECRET)
def test_a_credential_is_found_and_masked_in_logs_and_copies(tmp_path, name):
    text, value = SECRET[name]
    app = write(tmp_path / "app", {name: text})
    assert files_with_credentials(app, [app / name]) == {app / name}
    assert value not in masking.masked(f"it is {value}")
    keep_inputs(read_inputs(None, app), None, tmp_path / "results")
    kept = [file.read_text() for file in (tmp_path / "results").rglob("*") if file.is_file()]
    assert not [text for text in kept if value in text]


@pytest.mark.parametrize("name", ORDINARY)
def test_an_ordinary_file_is_left_alone(tmp_path, name):
    write(tmp_path, {name: ORDINARY[name]})
    assert (files_with_credentials(tmp_path, [tmp_path / name]), masking.known_secrets()) == (set(), ())


def test_hosts_get_an_apps_settings_and_public_files_and_no_credential(tmp_path):
    settings = {
        "LAYERS": "64, 32",
        "DATA": "https://a.example/x?v=1",
        "REVISION": HASHES[1],
        "SORT_KEY": "loss",
    }
    settings |= {"BACKBONE": "mobilenetv3small100", "PROMPT": 'Say "é" # twice'}
    lines = [f"{name}='{value}' # was {MIXED}" for name, value in (settings | {"SERVICE": MIXED}).items()]
    files = {name: text for name, (text, _) in SECRET.items() if not name.endswith(".py")}
    files |= {".env": "\n".join(lines), "pyproject.toml": PROJECT + 'tool.e2cfl.public-files = ["gcp.*"]'}
    write(tmp_path, files | ORDINARY | {"demo.py": ""})

    with without_credentials(read_app(tmp_path), tmp_path, Progress()) as folder:
        sent = {file.name: file.read_text() for file in folder.iterdir()}
        assert dotenv_values(folder / ".env") == settings

    assert sent.items() >= ORDINARY.items() and sent.pop("gcp.json") == files["gcp.json"]
    leaks = [name for name, (_, value) in SECRET.items() if name in files and value in sent.get(name, "")]
    assert leaks == [] and MIXED not in sent[".env"]
