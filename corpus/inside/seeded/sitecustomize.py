"""Seeds the global generators of a script that leaves them to chance."""

import importlib.util
import random

random.seed(0)
if importlib.util.find_spec("numpy"):
    import numpy

    numpy.random.seed(0)
if importlib.util.find_spec("torch"):
    import torch

    torch.manual_seed(0)
