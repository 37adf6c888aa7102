"""Holding a file open as Excel does. Outside Windows, its refusals are emulated."""

import errno
import os
import stat
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest

from histobridge.support import in_use


@contextmanager
def refusing(is_refused):
    """Renaming, replacing and deleting fail while `is_refused(call, path)` says so."""

    def guarded(name, call):
        def refuse_first(*paths, **options):
            for path in () if options.get("dir_fd") else paths:
                if is_refused(name, Path(os.path.realpath(path))):
                    raise PermissionError(errno.EACCES, "Access is denied", os.fspath(paths[0]))
            return call(*paths, **options)

        return refuse_first

    with pytest.MonkeyPatch.context() as patch:
        for name in ("rename", "replace", "unlink"):
            patch.setattr(os, name, guarded(name, getattr(os, name)))
        yield


@contextmanager
def held(*files):
    real = [file.resolve() for file in files]
    with ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setattr(in_use, "SECONDS_OF_PATIENCE", 0)
        if os.name == "nt":
            for file in files:
                stack.enter_context(file.open("rb"))
        else:
            stack.enter_context(refusing(lambda _, p: any(f.is_relative_to(p) for f in real)))
        yield


def read_only_as_in_windows():
    def is_refused(name, path):
        is_target = name != "rename" and ".partial-" not in str(path) and path.is_file()
        return is_target and not path.stat().st_mode & stat.S_IWUSR

    return refusing(is_refused)
