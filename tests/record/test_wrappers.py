"""A function that samerun has wrapped behaves as before, to pickle, `inspect` and `warnings`."""

import pytest

from support.environments import TESTS_OWN
from support.project import named

PICKLED_SEEDING = """
    import cloudpickle, dill, pickle
    from random import random, seed

    def draw():
        seed(1)
        return random()

    for library in (pickle, cloudpickle, dill):  # As a worker would get them.
        seed_copy, random_copy = library.loads(library.dumps((seed, random)))
        seed_copy(1)
        print(random_copy())
    print(cloudpickle.loads(cloudpickle.dumps(draw))())
"""
BUILT_IN = """
    import inspect, os, pickle, sys

    class Trainer:
        stop = sys.exit

    for function in (sys.exit, os._exit):
        print(function, inspect.getfullargspec(function), pickle.dumps(function))
    try:
        Trainer().stop(3)
    except SystemExit as stop:
        print(stop.code)
"""
PICKLED_TORCH = """
    import cloudpickle, dill, inspect, pickle, torch
    from random import seed
    from numpy.random import default_rng
    from torch import manual_seed, save
    from datasets.fingerprint import Hasher

    class Own(torch.optim.SGD):
        def step(self): return super().step()

    seed(0), manual_seed(0)
    model = torch.nn.Linear(2, 1)
    print(model.register_forward_hook(lambda *_: None).id)
    optimizer = Own(model.parameters(), 0.1)  # From here on, torch has wrapped `manual_seed`.
    for saved in (cloudpickle.dumps(optimizer), dill.dumps(optimizer, recurse=True)):
        (copy := pickle.loads(saved)).step()
        print(copy)

    def augment(row):
        seed(1), manual_seed(1), default_rng(1)

    print(Hasher.hash(augment), Hasher.hash(Own), pickle.dumps((manual_seed, save, torch.seed)))
    for function in (save, default_rng, torch.optim.Optimizer.__init__):
        print(inspect.getfullargspec(function).args)
"""


@pytest.mark.parametrize(
    "script", [PICKLED_SEEDING, BUILT_IN, PICKLED_TORCH], ids=["seeding", "built-in", "torch"]
)
def test_a_script_that_pickles_or_inspects_it_prints_the_same(project, script):
    project.activate(TESTS_OWN)
    project.write({"train.py": script})
    same_sets = {"PYTHONHASHSEED": "0"}
    plain = project.call("python", "train.py", env=same_sets).stdout
    assert len(plain.splitlines()) >= 3
    assert project.run(env=same_sets).stdout == plain


def test_coverage_reports_the_same(project):
    project.activate(TESTS_OWN)
    project.write({"train.py": "import random\nrandom.seed(0)"})
    both = ("sh", "-c", "python -m coverage run train.py && python -m coverage report")
    plain = project.call(*both).stdout
    assert "train.py" in plain
    assert project.run(*both).stdout == plain


def test_a_warning_of_a_wrapped_function_names_the_same_line_as_without_samerun(project):
    script = """
        import warnings, torch
        from sklearn.base import BaseEstimator

        class Rows(torch.utils.data.Dataset):
            def __len__(self): return 1
            def __getitem__(self, index): return index

        def collate(rows):
            for level in range(2, 7):
                warnings.warn(f"level {level}", stacklevel=level)

        class Model(BaseEstimator):
            def fit(self):
                warnings.warn("did not converge", stacklevel=2)

        list(torch.utils.data.DataLoader(Rows(), collate_fn=collate, pin_memory=True))
        Model().fit()
    """
    project.activate(TESTS_OWN)
    project.write({"train.py": script})
    plain = project.call("python", "train.py").stderr
    assert "train.py:16: UserWarning: level 5" in plain
    assert project.run().stderr == plain


def test_a_stack_that_a_library_formats_inside_a_wrapper_imports_nothing(project):
    project.activate(TESTS_OWN)
    shown = project.record("import torch; torch.manual_seed(0)")  # It keeps the stack for CUDA.
    assert not named(shown["packages"], "samerun")["imported"]
