"""Arguments, names and lengths of paths as Windows has them, on any system."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import histobridge
from histobridge.support import windows
from tests.helpers import annotate, annotated_slide, disc, one_line_error
from tests.results.cohort import FIX, Cohort, scan

TCGA = "TCGA-2Z-A9J9-01Z-00-DX1.5A1B2C3D-4E5F-6A7B-8C9D-0E1F2A3B4C5D"


@pytest.fixture(autouse=True)
def as_in_windows(monkeypatch, tmp_path):
    monkeypatch.setattr(windows, "IS_WINDOWS", True)
    monkeypatch.setattr(windows, "has_long_paths", lambda: False)
    monkeypatch.chdir(tmp_path)


def folder_of_length(home, length):
    return home / ("d" * (length - len(str(home)) - 1))


def test_wildcards_and_the_home_folder_are_expanded_in_paths_alone(cli, tmp_path, monkeypatch):
    """E7"""
    for variable in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(variable, str(tmp_path))
    for seed, name in enumerate(["a [1].tif", "a 1.tif", "b [1].tif", "c.tiff"]):
        annotated_slide(Path("batch [2]", name), ("A", disc(50, 50, 20)), seed=seed)
    Path("A=Ax").touch()
    Path(".xx").touch()
    flags = "--out=~/study", "--class", "A=A*x", "--patient-pattern", ".x*"
    assert cli("import-xml", Path("~/batch [2]/* [1].tif"), *flags).status == 0
    study = histobridge.open_study("study")
    assert [slide.name for slide in study.slides] == ["a [1]", "b [1]"]
    assert study.classes == ["A*x"] and study.manifest.patient_pattern == ".x*"
    one_line_error(cli("import-xml", "*.svs", "--out", "study"), "*.svs", "no such")


def test_a_backslash_before_the_closing_quote_gets_a_hint(cli):
    """E7"""
    outcome = cli("segment", "slides", "--out", 'my results" --model model')
    one_line_error(outcome, 'last backslash: "my results"', status=2)


@pytest.mark.parametrize("out", ["results ", "results./new", "aux", "NUL.old", "what?"])
def test_a_name_that_windows_forbids_is_named(cli, color_model, tmp_path, out):
    """E7"""
    slide = scan(Path("case 12 .tif"))
    one_line_error(cli("segment", slide, "--model", color_model, "--out", out), "does not allow")
    assert [path.name for path in tmp_path.iterdir()] == [slide.name]


@pytest.mark.parametrize(
    ("stem", "usable"),
    [("a:b?", "a_b_"), ("Con", "Con_"), ("aux .1", "aux_ .1"), ("cone", "cone"), ("a. ", "a. ")],
)
def test_stems_become_usable(stem, usable):
    """E7"""
    assert windows.usable_stem(stem, Path()) == usable
    windows.check_path(Path(f"{usable}.xml"))


def test_a_long_name_fits_wherever_its_longest_file_does(cli, color_model, tmp_path, monkeypatch):
    """E7"""
    cohort, made = Cohort(tmp_path, color_model, cli), []
    cohort.a.rename(cohort.slides / f"{TCGA}.tif")
    cohort.b.rename(cohort.slides / "case 12 .tif")
    cohort.results = folder_of_length(tmp_path, 259 - 92)
    cohort.study = cohort.results.with_name(cohort.results.name.replace("d", "s"))
    fsync = os.fsync
    monkeypatch.setattr(os, "fsync", lambda f: (made.extend(tmp_path.rglob("*")), fsync(f)))
    cohort.segment("--export", "mask")
    cohort.correct(name=TCGA, **FIX)
    cohort.review("--accept-all", "--into", cohort.study)
    cohort.segment("--force")
    assert (cohort.results / f"corrected/{TCGA}.geojson.backup-1").exists()
    assert max(len(str(path)) for path in made) <= 259


def test_a_name_is_shortened_to_fit_its_folder(cli, color_model, tmp_path):
    """E7"""
    cohort = Cohort(tmp_path, color_model, cli)
    cohort.a.rename(cohort.slides / f"{TCGA}.tif")
    cohort.results = folder_of_length(tmp_path, 190)
    cohort.segment()
    cohort.review("--accept", TCGA)
    (corrected,) = cohort.results.glob("corrected/*")
    assert corrected.name.startswith(TCGA[:23]) and len(f"{corrected}.backup-10") <= 259


def test_a_path_that_cannot_fit_gets_a_clear_line(cli, color_model, tmp_path):
    """E7"""
    cohort = Cohort(tmp_path, color_model, cli)
    cohort.a.rename(cohort.slides / f"{TCGA}.tif")
    cohort.segment()
    cohort.results = cohort.results.rename(folder_of_length(tmp_path, 190))
    one_line_error(cohort.review(status=1), "paths of 282 characters", "long paths")
    cohort.results = folder_of_length(tmp_path, 220)
    one_line_error(cohort.segment(status=1), cohort.results.name, "long paths")
    assert not cohort.results.exists()
    source = annotate(Path("a.xml"), ("A", disc(50, 50, 20)))
    one_line_error(cli("convert", source, cohort.results / f"{TCGA}.geojson"), "long paths")


def test_a_redirected_log_keeps_every_letter():
    """E7"""
    file = annotate(Path("a.geojson"), ("Опухоль", disc(50, 50, 20)))
    legacy = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0", "PYTHONIOENCODING": ""}
    command = [sys.executable, "-m", "histobridge", "info", file]
    assert "Опухоль".encode() in subprocess.check_output(command, env=os.environ | legacy)
