"""The `keras-pain` command group. Each command imports its workflow only when it runs."""

import atexit
import gc
import os
import warnings
from importlib import import_module
from typing import Any

import click

from keras_pain import PainError
from keras_pain.utils.version import __version__

COMMANDS = (
    "predict",
    "monitor",
    "explain",
    "analyze",
    "fit",
    "evaluate",
    "crossval",
    "ablate",
    "export",
    "synth",
)
GC_THRESHOLD = 50_000  # New objects between collections. No frame is part of a cycle, so none waits for one.


class LazyCommandGroup(click.Group):
    """Finds a command in the module of its name, and reports a user's error as one line."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        return getattr(import_module(f"{__package__}.{cmd_name}"), cmd_name)

    def invoke(self, ctx: click.Context) -> Any:
        from keras_pain.utils.console import log_to_stderr

        try:
            with log_to_stderr(), warnings.catch_warnings():
                # Pillow warns of invalid metadata, which is ignored, and of sizes, which are checked.
                warnings.filterwarnings("ignore", module=r"PIL\.")
                return super().invoke(ctx)
        except BrokenPipeError:
            raise  # Click ends quietly when the reader has gone.
        except (PainError, OSError) as error:
            from keras_pain.utils.text import escape_control_characters

            # A study's problems are listed one per line.
            raise click.ClickException(
                "\n".join(map(escape_control_characters, _format_error(error).split("\n")))
            ) from error


def _format_error(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    return str(error)


@click.group(
    cls=LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"], "show_default": True}
)
@click.version_option(__version__, prog_name="keras-pain")
@click.pass_context
def main(context: click.Context) -> None:
    """Estimate pain from faces. A research tool, not a medical device."""
    # The library changes no setting of its host. This process is the command's own.
    os.environ["KERAS_BACKEND"] = "tensorflow"
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    # Collections during the imports and at exit would take a quarter of the time for one image.
    gc.set_threshold(GC_THRESHOLD)
    atexit.register(gc.freeze)
    # Frames are already spread over the cores, so these libraries' thread pools would only compete.
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    if context.invoked_subcommand in ("predict", "monitor", "analyze"):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
