"""Trains a small network to tell three noisy spirals apart."""

import argparse

import numpy as np

LEARNING_RATE = 0.3
MOMENTUM = 0.9
EPOCHS = 40
BATCH_SIZE = 50


def spirals(count, rng):
    labels, radius = rng.integers(3, size=count), rng.uniform(0.1, 1, count)
    angle = 2 * np.pi * labels / 3 + 4 * radius + rng.normal(0, 0.45, count)
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1), labels


def forward(weights, points):
    hidden = np.maximum(points @ weights[0] + weights[1], 0)
    logits = hidden @ weights[2] + weights[3]
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return hidden, odds / odds.sum(axis=1, keepdims=True)


def gradients(weights, points, labels):
    hidden, probabilities = forward(weights, points)
    error = (probabilities - np.eye(3)[labels]) / len(labels)
    inner = error @ weights[2].T * (hidden > 0)
    return points.T @ inner, inner.sum(axis=0), hidden.T @ error, error.sum(axis=0)


def evaluate(weights, points, labels):
    probabilities = forward(weights, points)[1]
    loss = -np.log(probabilities[np.arange(len(labels)), labels]).mean()
    return loss, (probabilities.argmax(axis=1) == labels).mean()


parser = argparse.ArgumentParser()
parser.add_argument("--seed", type=int, default=0)
parser.add_argument("--width", type=int, default=32)
args = parser.parse_args()

train, validation = (spirals(1000, np.random.default_rng(part)) for part in (1, 2))
rng = np.random.default_rng(args.seed)
shapes = [(2, args.width), (args.width,), (args.width, 3), (3,)]
weights = [rng.normal(0, shape[0] ** -0.5, shape) for shape in shapes]
velocities = [np.zeros(shape) for shape in shapes]

for epoch in range(EPOCHS):
    rate = LEARNING_RATE * (1 - epoch / EPOCHS)
    for batch in rng.permutation(len(train[0])).reshape(-1, BATCH_SIZE):
        steps = gradients(weights, train[0][batch], train[1][batch])
        for weight, velocity, step in zip(weights, velocities, steps, strict=True):
            velocity[:] = MOMENTUM * velocity + step
            weight -= rate * velocity
    loss, accuracy = evaluate(weights, *validation)
    train_loss = evaluate(weights, *train)[0]
    print(f"epoch {epoch} train_loss {train_loss} val_loss {loss} val_accuracy {accuracy}")
