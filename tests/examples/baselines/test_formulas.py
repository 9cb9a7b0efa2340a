import pytest

from tests.e2e.tutorial.packages import examples_python
from tests.under_pytorch import run_checks

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


def test_each_method_follows_its_formula_and_each_partition_its_rule():
    run_checks(examples_python(), "tests.examples.baselines.formulas")
