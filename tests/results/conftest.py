import pytest

from tests.results.cohort import Cohort


@pytest.fixture
def cohort(tmp_path, color_model, cli):
    return Cohort(tmp_path, color_model, cli)
