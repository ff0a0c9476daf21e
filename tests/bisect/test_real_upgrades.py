"""Upgrades of real libraries that change results, each among other upgrades and commits."""

import sys
from types import SimpleNamespace

from support.environments import other_python
from support.searching import bisect, effect_of, record

#: They are installed and upgraded beside the library, and never imported.
BYSTANDERS = {
    "good": "attrs==22.1.0 click==8.1.3 idna==3.4 packaging==23.0 toolz==0.12.0 tqdm==4.64.1",
    "bad": "attrs==24.2.0 click==8.1.7 idna==3.10 packaging==24.2 toolz==1.0.0 tqdm==4.67.1",
}
DAYS = """
    import numpy as np
    import pandas as pd

    dates = pd.to_datetime(pd.Series([f"2024-03-{day:02}" for day in range(1, 29)]))
    days = (dates.astype("int64") / 86_400e9).to_numpy()
    x, y, weight = days - days.mean(), np.arange(28) - 13.5, 0.0
    for step in range(10):
        weight -= 0.005 * np.mean((weight * x - y) * x)
        print(f"step {step} loss {np.mean((weight * x - y) ** 2):.4f}")
"""
DIGITS = """
    from sklearn.datasets import load_digits
    from sklearn.linear_model import LogisticRegression

    images, labels = load_digits(return_X_y=True)
    model = LogisticRegression(C=100, max_iter=1000).fit(images[:1200] / 16, labels[:1200])
    for step in range(10):
        print(f"step {step} accuracy {model.score(images[1200:] / 16, labels[1200:]):.3f}")
"""


def upgrade(project, script, **requirements):
    """Record the script in two environments, with a dozen commits between."""
    project.use_real_indexes()
    project.variables.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
    project.commit("Train", {"train.py": script})
    for name, own in requirements.items():
        prefix, uv = project.outside / name, (sys.executable, "-m", "uv")
        project.call(*uv, "venv", "--python", other_python("3.11"), prefix)
        project.call(
            *uv, "pip", "install", "--python", prefix, *f"{own} {BYSTANDERS[name]}".split()
        )
        project.activate(SimpleNamespace(bin=prefix / "bin"))
        record(project, name)
        for number in range(12 * (name == "good")):
            project.commit(
                f"Note {number}",
                {f"notes/{number}.md": "", "train.py": f"{script}    # {number}"},
            )


def test_the_release_of_pandas_that_parses_dates_to_microseconds_is_found(project):
    upgrade(
        project,
        DAYS,
        good="pandas==2.3.1 numpy==2.1.3 six==1.16.0",
        bad="pandas==3.0.1 numpy==2.2.6",
    )
    (cause,) = bisect(project)["causes"]
    assert (cause["name"], cause["a"], cause["b"]) == ("pandas", "2.3.3", "3.0.0")
    assert cause["replay"] == "samerun replay good --with pandas==3.0.0"
    before, after = effect_of(cause)
    assert after > 100 * before


def test_the_release_of_scikit_learn_that_stops_earlier_is_found(project):
    upgrade(
        project,
        DIGITS,
        good="scikit-learn==1.3.0 numpy==1.26.0 scipy==1.11.4 joblib==1.3.2",
        bad="scikit-learn==1.5.0 numpy==1.26.4 scipy==1.11.4 joblib==1.4.2",
    )
    (cause,) = bisect(project, "--metric", "accuracy")["causes"]
    assert (cause["name"], cause["a"], cause["b"]) == ("scikit-learn", "1.3.2", "1.4.0")
    assert effect_of(cause) == (0.920, 0.915)
