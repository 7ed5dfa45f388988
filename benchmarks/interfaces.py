"""Time each interface on a small and a large input: whole processes, with an empty crop cache.

benchmarks/serving.py times the SavedModel.
"""

import os
import statistics
import tempfile
import time
from pathlib import Path

import click
from speed import BENCHMARKS, COMMAND, create_inputs, measure_process, portraits_option, print_row

SAMPLE_STUDY = BENCHMARKS.parent / "data" / "study"


def measure_command(*arguments: str | Path) -> str:
    with tempfile.TemporaryDirectory() as directory:
        os.environ["KERAS_PAIN_CACHE"] = str(Path(directory, "cache"))
        option = "-o" if arguments[0] == "predict" else "--out"
        output = Path(directory, "rows.csv" if arguments[0] == "predict" else "out")
        result = measure_process(COMMAND, *arguments, option, output)
    return f"{result.seconds:.1f} s, {result.peak_megabytes:.0f} MB"


def measure_python(directory: Path) -> tuple[str, str]:
    """Return the median time of a call with one array, and the rate of one call with all of them."""
    import keras_pain
    from keras_pain.media.images import read_image

    predictor = keras_pain.load("fast")
    arrays = [read_image(path).pixels for path in sorted(directory.iterdir())]
    seconds = []
    for inputs in (*arrays[:100], arrays):
        start = time.perf_counter()
        predictor.predict(inputs)
        seconds.append(time.perf_counter() - start)
    return f"{1000 * statistics.median(seconds[:-1]):.1f} ms for one", f"{len(arrays) / seconds[-1]:.0f}/s"


@click.command(help=__doc__)
@click.argument("study", type=click.Path(exists=True, path_type=Path))
@portraits_option
def main(study: Path, portraits: str) -> None:
    with create_inputs(portraits, 1) as inputs:
        videos = inputs / "vga-tenth.mp4", inputs / "vga.mp4"
        workloads = {
            "`predict`, video": (["predict"], videos),
            "`predict`, JPEGs": (["predict"], (inputs / "vga-tenth", inputs / "vga")),
            "`monitor`": (["monitor"], videos),
            "`analyze --no-video`": (["analyze", "--no-video"], (SAMPLE_STUDY, study)),
            "`evaluate`": (["evaluate"], (SAMPLE_STUDY, study)),
            "`fit`": (["fit"], (SAMPLE_STUDY, study)),
        }
        print_row("Interface", "Small", "Large")
        print_row(*["---"] * 3)
        for name, (arguments, sources) in workloads.items():
            measure_command(*arguments, sources[0])  # Compiles this command's bytecode.
            print_row(name, *(measure_command(*arguments, source) for source in sources))
        print_row("Python, arrays", *measure_python(inputs / "vga"))


if __name__ == "__main__":
    main()
