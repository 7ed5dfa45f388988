"""The photographs that may be trained on, for the face detector and for the pain models."""

import csv
from collections.abc import Iterator
from pathlib import Path


def list_training_photographs(portraits: Path, london: Path) -> Iterator[tuple[Path, str]]:
    """Yield the path and the source's name of each photograph that is not reserved for evaluation.

    Args:
        portraits: A directory whose `index.csv` has the columns `path`, `source` and `partition`.
        london: The Face Research Lab London Set. The people in its `held-out.txt` are skipped.
    """
    for row in csv.DictReader((portraits / "index.csv").read_text().splitlines()):
        if row["partition"] == "train":
            yield portraits / row["path"], row["source"]
    held_out = (london / "held-out.txt").read_text().split()
    for path in sorted(london.glob("*_front/*.jpg")):
        if path.stem.partition("_")[0] not in held_out:
            yield path, "london"
