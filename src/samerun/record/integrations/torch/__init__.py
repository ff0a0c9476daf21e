"""PyTorch: its settings, parallelism, optimizer steps, saved files and fingerprints of weights."""

from .hooks import patches

__all__ = ["patches"]
