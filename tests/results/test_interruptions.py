"""A command that is killed at any write, and run again, ends as if nothing had happened."""

import itertools
import os
import shutil

import pytest

import histobridge
from tests.helpers import annotate, disc, snapshot, write_color_model
from tests.results.cohort import FIX, B, Cohort


def outcome(cohort):
    results = histobridge.open_results(cohort.results)
    study = histobridge.open_study(cohort.study)
    return (
        {s.name: (s.review_status, cohort.counted(s.name)) for s in results.finished},
        {s.name: (cohort.learned(s.name), cohort.mask(s.name).tobytes()) for s in study.slides},
        sorted(
            (e.name, len(e.read())) for e in histobridge.read_project(cohort.results / "qupath")
        ),
        {s.name: sorted(each.place for each in s.handovers) for s in results.finished},
        [len(histobridge.read_annotations(f)) for f in sorted(cohort.home.glob("*/?.xml"))],
        sorted((cohort.results / "slides.csv").read_text().splitlines()),
    )


def states_when_killed(cohort, command, monkeypatch):
    """Copies of the folder as it was before each rename or flush, which is what a kill leaves."""
    copies, numbers = [], itertools.count()

    def copying(call):
        def copy_first(*arguments):
            if arguments[1:] == arguments[:1]:  # only a look whether the file is in use
                return call(*arguments)
            place = cohort.home.with_name(f"killed-{next(numbers)}")
            copies.append(shutil.copytree(cohort.home, place))
            return call(*arguments)

        return copy_first

    with monkeypatch.context() as patch:
        for name in ("replace", "rename", "fsync"):
            patch.setattr(os, name, copying(getattr(os, name)))
        command(cohort)
    return [Cohort(each, cohort.model, cohort.cli) for each in copies]


def accept(cohort):
    cohort.review("--accept-all", "--into", cohort.study, "--no-report")


def withdraw(cohort):
    cohort.review("--withdraw", "a", "--no-report")


def force(cohort):
    cohort.segment("--force", "--no-report", slides=cohort.a)


def other_model(cohort):
    cohort.model = cohort.home.parent / "other"
    cohort.segment("--force", "--no-report")


def into(cohort):
    cohort.segment("--into", cohort.slides, "--no-report")


def suggest(cohort):
    cohort.segment("--into", cohort.slides, "--suggest", 2, "--no-report")


@pytest.mark.parametrize("command", [accept, withdraw, force, other_model, into, suggest])
def test_a_killed_command_continues(tmp_path, color_model, cli, monkeypatch, command):
    """A23"""
    write_color_model(tmp_path / "other", mpp=2.0)
    cohort = Cohort(tmp_path / "whole", color_model, cli)
    annotate(cohort.a.with_suffix(".xml"), ("Red", disc(250, 90, 12)))
    histobridge.import_xml(cohort.a, cohort.study)
    cohort.segment("--no-report", *["--into", cohort.slides] * (command is force))
    cohort.correct("qupath", **FIX)
    cohort.correct("imagescope", "b", delete=B[:1])
    if command is not accept:
        accept(cohort)
    files = cohort.results / "b.xml", cohort.results / "qupath/data/1/data.qpdata"
    work = {path.read_bytes() for path in files}
    killed = states_when_killed(cohort, command, monkeypatch)
    cohort.review("--into", cohort.study, "--no-report")
    assert len(killed) > 5
    for each in killed:
        command(each)
        each.review("--into", each.study, "--no-report")
        assert outcome(each) == outcome(cohort), each.home
        assert work <= set(snapshot(each.home).values())
        assert not list(each.home.rglob(".partial-*"))
