"""One line for each kind of warning."""

import logging
import threading

import pytest

from histobridge.errors import InputError
from histobridge.support import messages
from histobridge.support.files import write_bytes
from tests.helpers import annotated_slide, disc

log = logging.getLogger("histobridge.test")


@pytest.fixture
def during(cli, monkeypatch):
    """Run a function in the place of a command's work."""

    def call(work):
        monkeypatch.setattr("histobridge.write_report", lambda *_, **__: work())
        return cli("report", "anywhere").err.splitlines()

    monkeypatch.setattr(messages, "SECONDS_HELD", 600)
    return call


def warn(*said):
    for subject, text in said:
        log.warning("%s: %s", subject, text)


def test_an_import_prints_one_line_for_all_pixel_sizes(cli, tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(messages, "SECONDS_HELD", 600)
    for n in range(6):
        annotated_slide(tmp_path / f"s{n}.tif", ("A", disc(50, 50, 20)), seed=n, mpp=1 + n // 5)
    err = cli("import-xml", tmp_path, "--out", tmp_path / "study").err
    (line,) = (each for each in err.splitlines() if "µm per pixel" in each)
    assert line.startswith("s0, s1, s2 and 3 more (6 in all): 1 to 2 µm per pixel")
    assert sum("µm per pixel" in each for each in caplog.messages) == 6


def test_kinds_differ_by_words_and_names_but_not_by_numbers(during):
    assert during(
        lambda: warn(
            ("a", "Dropped 1 object of 'Grade 3'."),
            ("b", "Dropped 1,200 objects of 'Grade 3'."),
            ("c", "Dropped 5 objects of 'Grade 4'."),
            ("a", "Wrote out/a.xml."),
            ("b", "Wrote out/b.xml."),
            ("a", "Layer 1 is empty."),
            ("a", "Layer 3 is empty."),
            ("a", "It is a copy of scans/1.svs."),
            ("b", "It is a copy of scans/2.svs."),
        )
    ) == [
        "warning: a, b (2 in all): Dropped 1 to 1,200 objects of 'Grade 3'.",
        "warning: c: Dropped 5 objects of 'Grade 4'.",
        "warning: a, b (2 in all): Wrote out/NAME.xml.",
        "warning: a: Layer 1 is empty.",
        "warning: a: Layer 3 is empty.",
        "warning: a: It is a copy of scans/1.svs.",
        "warning: b: It is a copy of scans/2.svs.",
    ]


@pytest.mark.parametrize("end", [KeyboardInterrupt(), InputError("c", "it is bad", "Mend it")])
def test_nothing_is_lost_when_the_command_stops_and_errors_keep_their_lines(during, end):
    def work():
        for name in "ab":
            log.warning("%s has no score: pass `slide_mpp`.", name)
            log.error("%s: it failed.", name)
        raise end

    *lines, last = filter(None, during(work))
    assert last.startswith("error: ") and lines == [
        "error: a: it failed.",
        "error: b: it failed.",
        "warning: a, b (2 in all): each has no score: pass --slide-mpp.",
    ]


def test_a_long_run_shows_its_first_warning_and_sums_up_at_the_end(during, monkeypatch):
    lines, shown = [], threading.Event()
    monkeypatch.setattr(messages, "SECONDS_HELD", 0)
    monkeypatch.setattr(messages, "print_line", lambda line: (lines.append(line), shown.set()))

    def work():
        warn(("a", "It is pale."))
        assert shown.wait(60)
        warn(("b", "It is pale."), ("c", "It is pale."))

    during(work)
    assert lines == ["warning: a: It is pale.", "warning: a, b, c (3 in all): It is pale."]


def test_every_backup_can_be_found(during, tmp_path):
    paths = [*(tmp_path / f"x/{n}.xml" for n in range(5)), tmp_path / "y/0.xml"]
    for path in paths:
        write_bytes(path, b"old")
    several, single = during(lambda: [write_bytes(path, b"new", backup=True) for path in paths])
    assert several == (
        f"warning: {paths[0]}, 1.xml, 2.xml and 2 more (5 in all): "
        f"kept the earlier ones as {tmp_path / 'x/NAME.backup-1'}"
    )
    assert single == f"warning: Kept the earlier {paths[-1]} as 0.xml.backup-1"
