"""PyTorch: settings, parallelism, optimizer steps and fingerprints of weights."""
