import os
import sys
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from histobridge.cli.main import run
from tests.helpers import write_color_model

os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # as train does, but tests import torch first
settings.register_profile("quick", max_examples=40, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def data():
    """The folder of real slides and annotations, which is not part of the repository."""
    if not DATA.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("../shared/data is missing")
    return DATA


@pytest.fixture(scope="session", autouse=True)
def automatic_device_is_the_cpu():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("histobridge.models.runtimes._driver_sees_gpu", lambda: False)
        yield


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def cli(capsys):
    """Run a command in this process."""

    def call(*arguments):
        capsys.readouterr()
        sys.stdout.reconfigure(errors="replace")  # as `main` does
        status = run([str(argument) for argument in arguments])
        return Outcome(status, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def color_model(tmp_path_factory):
    return write_color_model(tmp_path_factory.mktemp("models") / "colors")
