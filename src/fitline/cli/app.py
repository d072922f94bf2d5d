"""The commands, and what an error in one does."""

import io
import os
import sys
from typing import Annotated

import typer

from fitline.cli import each, explore, fit, predict, use
from fitline.cli.console import note
from fitline.support.errors import FitlineError, printable
from fitline.version import __version__

app = typer.Typer(
    no_args_is_help=True, pretty_exceptions_enable=False, context_settings={"help_option_names": ["-h", "--help"]}
)
for command in (fit.fit, each.each, predict.predict, use.evaluate, use.show, explore.compare, explore.plot):
    app.command()(command)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"fitline {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", metavar=" ", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    """Linear regression that reads your file as it is, gets the digits right, and says whether to trust the model."""


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        try:
            # Typer would take any argument for a pattern, a term such as a*b too. `Files` expands its own.
            app(prog_name="fitline", windows_expand_args=False)
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes stdout again as it exits, which would print the same error.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(141)
    except KeyboardInterrupt:
        sys.exit(130)
    except MemoryError:
        _fail("There is not enough memory for this many terms. Lower --degree, or use fewer columns.")
    except FitlineError as error:
        _fail(error.in_shell)
    except OSError as error:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        _fail(f"Reading or writing failed: {error}. Check the paths and the free disk space.")


def _fail(message: str) -> None:
    note(f"Error: {printable(message)}")
    sys.exit(1)
