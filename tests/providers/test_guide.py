"""The guide's provider, as a package of its own that is built and installed outside the checkout."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

from e2cfl.providers.testing import ProviderContract

GUIDE = Path(__file__).parents[2] / "docs/providers/writing.md"
CASES = sum(name.startswith("test_") for name in vars(ProviderContract))


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    folder = tmp_path_factory.mktemp("mylab")
    for name, code in re.findall(r"(?s)```\w+\n# ([\w/]+\.\w+)\n(.*?)```", GUIDE.read_text()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(code)
    install = [
        find_uv_bin(),
        "pip",
        "install",
        "--offline",
        "--no-cache",
        "--no-deps",
        "--target=installed",
        ".",
    ]
    subprocess.run([*install, f"--python={sys.executable}"], cwd=folder, check=True, timeout=120)
    return folder


def run(package, *arguments):
    variables = os.environ | {"PYTHONPATH": str(package / "installed"), "PYTEST_ADDOPTS": ""}
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(command, cwd=package, env=variables, capture_output=True, text=True, timeout=120)
    return done.stdout + done.stderr


def test_it_passes_the_contract(package):
    printed = run(package, "pytest", f"--basetemp={package}/tmp", "test_mylab.py")
    assert f"= {CASES} passed in" in printed, printed


def test_the_contract_catches_a_provider_that_records_too_late(package):
    source = (package / "src/mylab/__init__.py").read_text()
    (package / "late").mkdir()
    (package / "late/mylab.py").write_text(source.replace("journal.record(booking)", ""))
    printed = run(package, "pytest", f"--basetemp={package}/tmp", "-o", "pythonpath=late", "test_mylab.py")
    assert "recorded only once they existed" in printed and f"1 failed, {CASES - 1} passed" in printed


def test_validate_finds_it_and_asks_its_capabilities(package):
    files = {
        "layers_services": "environment: {mylab: {machines: [a], bookings: .}}\n"
        "layers: {name: a, services: {name: b}}",
        "workflow": "- {hosts: a, prepare: [{command: uptime, become: true}]}",
    }
    for name, text in files.items():
        (package / f"{name}.yaml").write_text(text)
    assert "warning[no-root]" in run(package, "e2cfl", "validate", ".")
