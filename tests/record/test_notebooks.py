"""Notebooks that papermill or nbconvert runs."""

import json

from support.environments import TESTS_OWN
from support.project import named, paths
from support.searching import bisect


def notebook(*cells, image="AAAA"):
    shown = {"output_type": "display_data", "metadata": {}, "data": {"image/png": image}}
    plain = {"cell_type": "code", "metadata": {}, "outputs": [shown], "execution_count": None}
    return json.dumps(
        {
            "nbformat": 4,
            "nbformat_minor": 4,
            "metadata": {
                "kernelspec": {"name": "python3", "language": "python", "display_name": ""}
            },
            "cells": [{**plain, "source": cell} for cell in cells],
        },
        indent=1,
    )


def test_cells_are_the_log_the_config_and_the_patch(project):
    project.activate(TESTS_OWN)
    train = "for step in range(3):\n    print(f'step {step} loss {(1 - lr) ** step}')"
    for name, lr, image in (("good", 0.1, "AAAA"), ("bad", 0.2, "BBBB")):
        project.write({"in.ipynb": notebook(f"%time 1\nlr = {lr}", train, image=image)})
        project.run("papermill", "in.ipynb", "out.ipynb", flags=("--name", name))
    shown = project.show()
    assert (shown["config"], shown["metrics"]["loss"]["count"]) == ({"lr": 0.2}, 3)
    assert "step 1 loss 0.8" in project.samerun("logs").stdout
    assert [name for kind, name in project.suspects() if kind != "seed"] == ["project/in.ipynb"]
    patch = named(project.json("diff", "--patch")["changes"], "project/in.ipynb")["patch"]
    assert "-lr = 0.1\n+lr = 0.2\n" in patch
    assert "BBBB" not in patch
    assert [cause["name"] for cause in bisect(project, "--current-env")["causes"]] == [
        "project/in.ipynb"
    ]


def test_under_nbconvert_cells_are_the_log_and_its_copy_is_no_suspect(project):
    project.activate(TESTS_OWN)
    cells = "import asyncio, time\nawait asyncio.sleep(0)", "print('loss 0.5')\ntime.time()"
    project.write({"in.ipynb": notebook(*cells)})
    for _ in range(2):
        project.run("jupyter", "nbconvert", "--to", "notebook", "--execute", "in.ipynb")
    assert project.samerun("logs").stdout.count("loss 0.5\n") == 1
    assert paths(project.show()["outputs"]) == ["in.nbconvert.ipynb"]
    assert project.json("diff")["verdict"] == "identical"
    assert project.suspects() == []
