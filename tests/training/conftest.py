import pytest

from tests.training.studies import SMALL, lattice, study_of


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return study_of(tmp_path_factory.mktemp("training"), lattice(16, 70, rare=5))


@pytest.fixture
def small(tmp_path):
    (tmp_path / "small.toml").write_text(SMALL)
    return {"recipe": tmp_path / "small.toml", "encoder_weights": "none"}
