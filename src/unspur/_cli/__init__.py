"""The command line. Commands import the library late, so that `--help` answers at once."""

from collections.abc import Sequence
from typing import Annotated

import typer

from .. import __version__
from .adapt import adapt
from .audit import audit
from .command import Command, quiet_if_pipe_closes
from .demo import demo
from .explain import explain
from .export import export
from .fit import fit
from .monitor import monitor
from .options import guards_inputs
from .predict import predict
from .scan import scan

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
for _command in (demo, scan, audit, fit, explain, predict, monitor, adapt, export):
    _has_inputs = _command is not demo
    app.command(cls=Command, no_args_is_help=_has_inputs)(
        guards_inputs(_command) if _has_inputs else _command
    )


def _show_version(is_given: bool) -> None:
    if is_given:
        print(f"unspur {__version__}")
        raise typer.Exit


@app.callback(context_settings={"help_option_names": ["--help", "-h"]})
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Train predictors that don't lean on shortcuts, and see how well they hold."""


def main(args: Sequence[str] | None = None) -> None:
    with quiet_if_pipe_closes():  # The help is printed before any command runs.
        app(args, prog_name="unspur")
