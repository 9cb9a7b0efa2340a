import pytest

from tests.e2e.tutorial.packages import examples_python
from tests.under_pytorch import run_checks

pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


def test_alone_and_together_give_what_pytorchs_own_sgd_gives():
    run_checks(examples_python(), "tests.runtime.pytorch.against_sgd")
