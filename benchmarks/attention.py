"""Measure what the channel attention of the fast model does: its weights, and the scores without it.

STIRLING is the directory of that name in the model card.
"""

from pathlib import Path

import click
import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.metrics import roc_auc_score

from keras_pain.faces.detector import FaceDetector
from keras_pain.models.saving import load_model_directory
from keras_pain.scoring.outputs import decode_outputs
from keras_pain.utils.tensorflow_setup import initialize_tensorflow


@click.command(help=__doc__)
@click.argument("stirling", type=click.Path(exists=True, file_okay=False, path_type=Path))
def main(stirling: Path) -> None:
    initialize_tensorflow()
    import keras

    rows = pd.read_csv(stirling / "index.csv").query("expression in ['pain', 'neutral', 'happy']")
    detector = FaceDetector()
    crops = np.float32([detector.detect_faces_in_file(stirling / path)[1][0].crop for path in rows["path"]])
    network = load_model_directory("fast").load_network()
    layer = network.get_layer("attention")
    weights = layer.attention(keras.Model(network.input, layer.input)(crops)).numpy()
    low, high = np.percentile(weights, (1, 99))
    print(f"Weights on {len(crops)} faces: {low:.2f} to {high:.2f} (1st to 99th percentile).")
    print(f"Standard deviation within a channel of one face: {weights.std(axis=(1, 2)).mean():.3f}.")

    trained = decode_outputs(network(crops).numpy(), network.output_spec)
    layer.set_weights([np.zeros(layer.kernel.shape), logit(weights.mean(axis=(0, 1, 2)))])
    uniform = decode_outputs(network(crops).numpy(), network.output_spec)
    for name, scores in {"trained": trained, "uniform": uniform}.items():
        auc = roc_auc_score(rows["expression"] == "pain", scores.pain_score)
        print(f"AUC of pain, {name} weights: {auc:.3f}")
    print(f"Mean absolute change of pain_score: {np.abs(trained.pain_score - uniform.pain_score).mean():.2f}")
    print(f"Faces whose level changes: {(trained.level != uniform.level).sum()}")


if __name__ == "__main__":
    main()
