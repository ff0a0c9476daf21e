"""Trains a small neural network on scikit-learn's handwritten digits."""

import argparse
import pickle
from pathlib import Path

import numpy as np
from digitprep import prepare
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=20)
parser.add_argument("--lr", type=float, default=0.003)
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--out", type=Path, default=Path("out"))
options = parser.parse_args()

images, labels = load_digits(return_X_y=True)
x_train, x_val, y_train, y_val = train_test_split(
    prepare(images), labels, test_size=0.25, random_state=options.seed
)
model = MLPClassifier((64,), learning_rate_init=options.lr, random_state=options.seed)
for epoch in range(1, options.epochs + 1):
    model.partial_fit(x_train, y_train, classes=np.unique(labels))
    if epoch % 5 == 0:
        print(
            f"epoch {epoch}: loss {model.loss_:.4f}, val accuracy {model.score(x_val, y_val):.4f}"
        )

options.out.mkdir(exist_ok=True)
(options.out / "model.pkl").write_bytes(pickle.dumps(model))
