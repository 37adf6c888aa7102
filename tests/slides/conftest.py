import csv

import pytest


@pytest.fixture
def faults(data):
    return data / "faults"


@pytest.fixture
def segmented(cli, faults, tmp_path):
    """Find dark squares. Gives the outcome, and each slide's areas in µm²."""

    def run(*arguments, out=tmp_path / "out"):
        outcome = cli("segment", *arguments, "--model", faults / "dark-model", "--out", out)
        areas = {}
        if (table := out / "objects.csv").exists():
            for row in csv.DictReader(table.read_text("utf-8-sig").splitlines()):
                areas.setdefault(row["slide"], []).append(float(row["area_um2"]))
        return outcome, areas

    return run
