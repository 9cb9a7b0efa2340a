import re
import subprocess
import sys
from pathlib import Path

from e2cfl.providers.testing import ProviderContract

CHECKOUT = Path(__file__).parents[2]


def test_the_guides_provider_passes_the_contract(tmp_path):
    guide = (CHECKOUT / "docs/providers/writing.md").read_text()
    for name, code in re.findall(r"(?s)```python\n# (\w+\.py)\n(.*?)```", guide):
        (tmp_path / name).write_text(code)
    command = [sys.executable, "-m", "pytest", "-o", f"pythonpath={CHECKOUT}", f"--basetemp={tmp_path}/tmp"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    cases = sum(name.startswith("test_") for name in vars(ProviderContract))
    assert f"= {cases} passed in" in done.stdout, done.stdout
