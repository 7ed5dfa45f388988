"""Compare the speed of `predict` with MediaPipe's: whole processes, on the same files (Linux or macOS).

docs/speed.md gives the commands that install MediaPipe.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import click

BENCHMARKS = Path(__file__).parent
COMMAND = Path(sys.executable).with_name("keras-pain")
PREDICT = [COMMAND, "predict", "--model", "fast", "--format", "csv"]
WORKLOADS = {
    "vga.mp4": "640x480 video",
    "vga": "640x480 JPEGs",
    "1080p.mp4": "1080p video",
    "12mp": "12-megapixel JPEGs",
}


class Measurement(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    row_count: int
    face_count: int


def measure_process(*command: str | Path) -> Measurement:
    """Run `command`. This module imports little, because a child's peak memory starts at its parent's."""
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        _, exit_status, usage = os.wait4(subprocess.Popen(command, stdout=output, stderr=errors).pid, 0)
        seconds = time.perf_counter() - start
        if exit_status:
            errors.seek(0)
            raise click.ClickException(f"{' '.join(map(str, command))} failed:\n{errors.read()}")
        output.seek(0)
        has_face = [",ok," in line for line in output if not line.startswith("path,")]
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    return Measurement(seconds, usage.ru_utime + usage.ru_stime, megabytes, len(has_face), sum(has_face))


def format_rate(result: Measurement, frame_count: int) -> str:
    milliseconds = 1000 * result.cpu_seconds / frame_count
    return f"{frame_count / result.seconds:.0f}/s ({milliseconds:.1f} CPU ms, {result.face_count:,} faces)"


def print_row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def compare_speed(inputs: Path, interpreters: tuple[str, ...], landmarker: str, run_count: int) -> None:
    peers = {}
    for interpreter in interpreters:
        command = [interpreter, "-c", "import mediapipe; print(mediapipe.__version__)"]
        peers[f"MediaPipe {subprocess.check_output(command, text=True).strip()}"] = interpreter

    def measure_peer(interpreter: str, name: str) -> Measurement:
        return measure_process(interpreter, BENCHMARKS / "speed_mediapipe.py", inputs / name, landmarker)

    # The first runs also warm each program's files and bytecode.
    for interpreter in interpreters:
        measure_peer(interpreter, "vga-tenth.mp4")
    tenths = {name: measure_process(*PREDICT, inputs / name) for name in ("vga-tenth.mp4", "vga-tenth")}
    single = min(measure_process(*PREDICT, inputs / "vga" / "0.jpg") for _ in range(5))

    header = ["Input", "keras-pain", *peers, "Against the fastest", "Peak memory"]
    print_row(*header)
    print_row(*["---"] * len(header))
    for name, description in WORKLOADS.items():
        # The programs take turns, so that a change in the machine's load affects each of them.
        runs = [
            [
                measure_process(*PREDICT, inputs / name),
                *(measure_peer(python, name) for python in interpreters),
            ]
            for _ in range(run_count)
        ]
        actual, *others = map(statistics.median_high, zip(*runs, strict=True))
        frame_count = others[0].row_count
        print_row(
            f"{description} ({frame_count:,})",
            *(format_rate(result, frame_count) for result in (actual, *others)),
            f"{min(others).seconds / actual.seconds:.1f}x",
            f"{actual.peak_megabytes:.0f} MB",
        )
    print(f"\nOne image, start to exit: {single.seconds:.2f} s, {single.peak_megabytes:.0f} MB.")
    video, images = (f"{result.peak_megabytes:.0f} MB" for result in tenths.values())
    print(f"Peak memory with a tenth of the 640x480 input: {video} for video, {images} for JPEGs.")


@contextmanager
def create_inputs(portraits: str, scale: int) -> Iterator[Path]:
    """Yield a temporary directory with the files of `speed_inputs.py`."""
    with tempfile.TemporaryDirectory() as inputs:
        # Every program gets compiled bytecode, as after `pip install`, however its environment was made.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = str(Path(inputs) / "bytecode")
        measure_process(sys.executable, BENCHMARKS / "speed_inputs.py", inputs, portraits, str(scale))
        yield Path(inputs)


portraits_option = click.option(
    "--portraits",
    default=str(BENCHMARKS.parent / "data" / "study"),
    help="The images whose faces appear in the inputs. By default, the sample study's.",
)


@click.command(help=__doc__)
@click.option(
    "--mediapipe", required=True, multiple=True, metavar="PYTHON", help="A Python with MediaPipe. Repeatable."
)
@click.option("--landmarker", required=True, type=click.Path(exists=True), help="face_landmarker.task.")
@portraits_option
@click.option("--scale", default=1, type=click.IntRange(1), help="Make every input this many times longer.")
@click.option(
    "--runs", "run_count", default=3, type=click.IntRange(1), help="Report the median of so many runs."
)
def main(mediapipe: tuple[str, ...], landmarker: str, portraits: str, scale: int, run_count: int) -> None:
    with create_inputs(portraits, scale) as inputs:
        compare_speed(inputs, mediapipe, landmarker, run_count)


if __name__ == "__main__":
    main()
