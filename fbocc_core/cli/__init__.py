"""The `fbocc` command. Each module here imports the heavy libraries only once its command runs."""

import atexit
import gc
import importlib
import logging
import signal
import sys

import typer

from fbocc_core.errors import InputError
from fbocc_core.extras import advice

COMMANDS = (
    "demo",
    "run",
    "inspect",
    "check",
    "convert",
    "simulate",
    "label",
    "train",
    "eval",
    "bench",
    "export",
    "import-weights",
)

app = typer.Typer(
    help="Cameras and lidar to a 3D semantic occupancy grid and a costmap.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _name in COMMANDS:
    app.command(_name)(importlib.import_module(f"{__name__}.{_name.replace('-', '_')}").command)


def main() -> None:
    logging.basicConfig(format="%(levelname)s: %(message)s")
    atexit.register(_end_quickly)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are cleared away, as on Ctrl-C
    try:
        app()
    except (InputError, OSError) as error:
        _refuse(str(error))
    except ModuleNotFoundError as error:
        if not (message := advice(error.name or "")):
            raise
        _refuse(message)


def _end_quickly() -> None:
    """Python would spend a second on taking torch and Numba apart."""
    if "triton" not in sys.modules:  # it would list all its objects as leaked
        gc.freeze()


def _refuse(message: str) -> None:
    typer.echo(f"Error: {message}", err=True)
    sys.exit(2)
