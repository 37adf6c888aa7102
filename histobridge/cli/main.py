"""The `histobridge` program: its commands, and how failures reach the user."""

import gc
import io
import logging
import os
import signal
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from importlib import import_module
from typing import Annotated, Any, TextIO, cast

import typer

import histobridge
from histobridge.errors import HistobridgeError, UsageError
from histobridge.support import windows
from histobridge.support.files import explained
from histobridge.support.messages import AfterMessages, MessagePrinter

# Each command with the module of this package that has its function, NAME_command.
COMMANDS = {
    "demo": "demo",
    "info": "files",
    "convert": "convert",
    "import-xml": "imports",
    "import-qupath": "imports",
    "import-masks": "imports",
    "rasterize": "masks",
    "vectorize": "masks",
    "train": "train",
    "segment": "results",
    "evaluate": "evaluate",
    "report": "results",
    "review": "results",
    "groovy": "files",
}
_INTERRUPTED = 130


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"histobridge {histobridge.__version__}")
        raise typer.Exit


def build_app(commands: Iterable[str] = COMMANDS) -> typer.Typer:
    app = typer.Typer(
        help="From ImageScope and QuPath annotations to trained models, and back as polygons.",
        add_completion=False,
        no_args_is_help=True,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )

    @app.callback()
    def shared(
        version: Annotated[
            bool, typer.Option("--version", callback=_print_version, help="Show the version.")
        ] = False,
    ) -> None:
        pass

    for name in commands:
        module = import_module(f"histobridge.cli.{COMMANDS[name]}")
        app.command(name)(getattr(module, f"{name.replace('-', '_')}_command"))
    return app


def run(arguments: list[str]) -> int:
    """Run one command in this process and return its exit status."""
    log, printer = logging.getLogger("histobridge"), MessagePrinter()
    earlier, log.handlers = log.handlers, [printer]
    log.setLevel(logging.INFO)
    try:
        try:
            named = [word for word in arguments[:1] if word in COMMANDS]
            app = build_app(named or COMMANDS)
            if named and windows.IS_WINDOWS:
                from histobridge.cli.shell import expanded

                command = cast(Any, typer.main.get_command(app)).commands[named[0]]
                arguments = [*named, *expanded(arguments[1:], command.params)]
            with redirect_stdout(cast(TextIO, AfterMessages(sys.stdout, printer))):
                app(arguments, prog_name="histobridge")
        finally:
            printer.flush()
    except SystemExit as finished:
        if finished.code == _INTERRUPTED:
            log.error("Interrupted. What was finished is kept.")
        return finished.code if finished.code in (0, 2) else 1
    except HistobridgeError as error:
        log.error("%s", error)
        return 2 if isinstance(error, UsageError) else 1
    except OSError as error:
        log.error("%s", explained(error))
        return 1
    finally:
        log.handlers = earlier
    return 0


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            # Windows would write a log file in a code page that lacks most letters.
            is_chosen = stream.isatty() or os.environ.get("PYTHONIOENCODING")
            stream.reconfigure(encoding=None if is_chosen else "utf-8", errors="replace")
    # A scheduler's SIGTERM unwinds like Ctrl-C, which removes partial files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    # The collector would walk every module again and again while they load, and once more at exit.
    gc.set_threshold(50_000)
    status = run(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
