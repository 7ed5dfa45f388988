"""Rebuild the face detector's weights and LiteRT files. docs/faces.md gives the commands in order."""

from pathlib import Path

import click
import numpy as np

from keras_pain.utils.tensorflow_setup import initialize_tensorflow

DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)
TRAINED_NETWORKS = ("detector", "refiner")
YUNET_FILE = "yunet_s_dynamic.onnx"

work_directory_argument = click.argument("work_directory", type=click.Path(file_okay=False, path_type=Path))
models_option = click.option(
    "--models", required=True, type=DIRECTORY, help="Holds YuNet's ONNX files and face_landmarker.task."
)


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@work_directory_argument
@models_option
@click.option("--portraits", required=True, type=DIRECTORY, help="Portraits with an index.csv.")
@click.option("--london", required=True, type=DIRECTORY, help="The Face Research Lab London Set.")
def annotate(work_directory: Path, models: Path, portraits: Path, london: Path) -> None:
    """Label the training photographs. Requires mediapipe."""
    from keras_pain.faces.training.annotation import annotate_photographs

    annotate_photographs(portraits, london, models, work_directory)


@main.command()
@click.argument("network", type=click.Choice(TRAINED_NETWORKS))
@work_directory_argument
@models_option
def train(network: str, work_directory: Path, models: Path) -> None:
    """Train one network. Requires onnx and scikit-image."""
    initialize_tensorflow()
    from keras_pain.faces.training.train import train_detector, train_refiner

    if network == "detector":
        weights = train_detector(work_directory, models / YUNET_FILE)
    else:
        weights = train_refiner(work_directory)
    np.savez(work_directory / f"{network}.npz", allow_pickle=False, **weights)


@main.command()
@work_directory_argument
@models_option
def export(work_directory: Path, models: Path) -> None:
    """Replace the package's weights with the trained ones. Requires onnx and scikit-image."""
    initialize_tensorflow()
    from keras_pain.faces import signatures
    from keras_pain.faces.training.conversion import write_litert_files
    from keras_pain.faces.training.published_weights import read_yunet_weights

    weights = {f"verifier_{name}": array for name, array in read_yunet_weights(models / YUNET_FILE).items()}
    for network in TRAINED_NETWORKS:
        weights |= np.load(work_directory / f"{network}.npz")
    np.savez(signatures.WEIGHTS_FILE, allow_pickle=False, **weights)
    write_litert_files(work_directory)


if __name__ == "__main__":
    main()
