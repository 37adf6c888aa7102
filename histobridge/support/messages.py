"""The log as the command line prints it: one line for each kind of message about slides or files.

A message's subject is what it begins with, and its kind is the rest without the numbers. Errors,
and messages that have no subject, are printed at once and each on its own.
"""

import logging
import re
import threading
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

from histobridge.errors import with_flags
from histobridge.support.files import stem_of
from histobridge.support.progress import print_line
from histobridge.support.text import first_few, printable

# A new kind waits this long for its like. Those that come later are summed up at the end.
SECONDS_HELD = 10.0
# A number on its own, with the word after it. One in quotes is part of a name.
_NUMBER = re.compile(
    r"(?<!\w)'[^']*'|(?<![^\s(])(\d+(?:,\d{3})*(?:\.\d+)?)(?![\w/\\-]|\.\w)( \w+)?"
)


@dataclass
class _Kind:
    level: int
    first: str
    """The whole message, for when it stays alone."""
    texts: dict[str, str] = field(default_factory=dict)
    """What was said about each subject."""
    printed: int = 0

    def line(self) -> str:
        if (count := len(self.texts)) == 1:
            return self.first
        first, *later = self.texts
        folder = Path(first).parent
        later = [Path(each).name if Path(each).parent == folder else each for each in later]
        named = first_few([first, *later])
        return f"{named} ({count:,} in all): {_with_ranges(list(self.texts.values()))}"


class MessagePrinter(logging.Handler):
    """Call `flush` when the work ends, however it ends."""

    def __init__(self) -> None:
        super().__init__()
        self._kinds: dict[tuple[int, str], list[_Kind]] = {}
        self._timer: threading.Timer | None = None

    def emit(self, record: logging.LogRecord) -> None:
        message = record.getMessage()
        subject, text = _taken_apart(record, message)
        if not subject:
            return _print(record.levelno, message)
        alike = self._kinds.setdefault((record.levelno, _NUMBER.sub(_blank, text)), [])
        # Two different things that are said about one slide stay two lines.
        kind = next((each for each in alike if each.texts.get(subject, text) == text), None)
        if not kind:
            alike.append(kind := _Kind(record.levelno, message))
            if not self._timer:
                self._timer = threading.Timer(SECONDS_HELD, self.flush, kwargs={"only_new": True})
                self._timer.daemon = True
                self._timer.start()
        kind.texts[subject] = text

    def flush(self, only_new: bool = False) -> None:
        assert self.lock
        with self.lock:
            if self._timer:
                self._timer.cancel()
                self._timer = None
            for kind in (each for alike in self._kinds.values() for each in alike):
                if kind.printed < (1 if only_new else len(kind.texts)):
                    _print(kind.level, kind.line())
                    kind.printed = len(kind.texts)


@dataclass(eq=False)
class AfterMessages:
    """A stream whose text comes after the messages that are held, as results follow the work."""

    stream: TextIO
    printer: MessagePrinter

    def write(self, text: str) -> int:
        self.printer.flush()
        return self.stream.write(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


def _print(level: int, message: str) -> None:
    prefix = f"{logging.getLevelName(level).lower()}: " if level >= logging.WARNING else ""
    print_line(prefix + printable(with_flags(message)))


def _taken_apart(record: logging.LogRecord, message: str) -> tuple[str, str]:
    """The subject, if there is one, and the rest in words that hold for several.

    With `extra={"for_several": text}` a call gives those words itself, or None to stand alone.
    """
    given, form = getattr(record, "for_several", ""), str(record.msg)
    first = str(record.args[0]) if isinstance(record.args, tuple) and record.args else ""
    if record.levelno >= logging.ERROR or given is None:
        return "", message
    if given:
        return first, given
    if form.startswith(("%s:", "%s ")):
        subject, text = first, message[len(first) :]
    elif form == "%s" and record.levelno == logging.WARNING and ": " in message:
        subject, text = message[: (end := message.index(": "))], message[end:]
    else:
        return "", message
    if stem := stem_of(Path(subject)):  # in the name of a file that is made from the subject's
        text = re.sub(rf"(?<=[ /\\]){re.escape(stem)}(?=\.[a-z])", "NAME", text)
    return subject, text[2:] if text.startswith(": ") else f"each{text}"


def _blank(found: re.Match[str]) -> str:
    """The same for 1 object and 2 objects, and for 1 class and 2 classes."""
    return "#" + (found[2] or "").rstrip("es") if found[1] else found[0]


def _with_ranges(texts: list[str]) -> str:
    """One of the texts, with the least and the greatest in place of each number that differs."""
    columns = zip(*(_NUMBER.finditer(text) for text in texts), strict=True)

    def spanned(own: re.Match[str]) -> str:
        column = next(columns)
        if not own[1]:
            return own[0]
        least, *_, most = sorted(column, key=lambda each: float(each[1].replace(",", "")))
        return most[0] if least[1] == most[1] else f"{least[1]} to {most[0]}"

    return _NUMBER.sub(spanned, texts[0])
