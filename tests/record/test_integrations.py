"""Support for another library is one new file in `record/integrations`, and changes no output."""

import shutil
import sys

import pytest

from support.environments import CHECKOUT
from support.project import Folder, gap_text

TOY_LIBRARY = """
    class Trainer:
        def log(self, values, step):
            pass
"""
TOY_INTEGRATION = """
    import statistics

    def patches(recorder):
        def read(_trainer, values, step):
            return {"mean": statistics.mean(values)}, step

        def patch(module):
            module.Trainer.log = recorder.metrics.wrap_log("toy", module.Trainer.log, read)

        return {"toy.trainer": patch}
"""
TRAIN = "from toy.trainer import Trainer; Trainer().log([1, 2], step=7)"


@pytest.fixture
def run_with(project, tmp_path):
    """Records a script with a copy of samerun that has one more file, and gives `show`'s data."""

    def run(integration, script):
        copy = shutil.copytree(CHECKOUT / "src/samerun", tmp_path / "copy/samerun")
        Folder(copy / "record/integrations").write({"toy.py": integration})
        project.write({"toy/__init__.py": "", "toy/trainer.py": TOY_LIBRARY, "train.py": script})
        main = f"import sys; sys.path.insert(0, '{copy.parent}'); import samerun.__main__ as m; m.main()"
        project.call(sys.executable, "-c", main, "run", "--", "python", "train.py")
        return project.show()

    return run


def test_a_new_file_is_found_and_records_its_library(run_with):
    shown = run_with(TOY_INTEGRATION, TRAIN)
    assert (shown["metrics"]["mean"]["last"], shown["metrics"]["mean"]["step"]) == (1.5, 7)
    assert shown["gaps"] == []


def test_it_does_not_get_the_programs_module_in_place_of_a_standard_one(run_with, project):
    project.write({"statistics.py": "IS_THE_USERS = True"})
    shown = run_with(TOY_INTEGRATION, f"{TRAIN}; from statistics import IS_THE_USERS")
    assert shown["metrics"]["mean"]["last"] == 1.5


def test_none_is_loaded_unless_its_library_is_imported(run_with):
    script = "import sys; assert not [name for name in sys.modules if '.integrations.' in name]"
    assert run_with("raise ImportError", script)["gaps"] == []


def test_one_that_cannot_be_loaded_costs_only_a_gap(run_with):
    shown = run_with("raise ImportError", TRAIN)
    assert shown["status"] == "finished"
    assert "calls into toy: not recorded: ImportError" in gap_text(shown)


def test_a_library_that_was_imported_before_start_and_cannot_be_hooked_is_a_gap(api):
    api.write({"tensorboardX/__init__.py": "", "tensorboardX/writer.py": "Writer = None"})
    api.write({"train.py": "import tensorboardX.writer, samerun; samerun.start()"})
    api.call("python", "train.py")
    assert "calls into tensorboardX.writer: not recorded: AttributeError" in gap_text(api.show())


def test_another_package_adds_an_integration_with_an_entry_point(project, environment):
    plugin = """
        def patches(recorder):
            report = recorder.reporter("toy")

            def after_log(_result, _trainer, values, step):
                report.metrics({"sum": sum(values)}, step)
                report.config({"count": len(values)})
                report.fitted_model(lambda: {"values": bytes(values)})

            def patch(module):
                module.Trainer.log = report.wrap(module.Trainer.log, after_log)

            return {"toy.trainer": patch}
    """
    (site,) = environment.bin.parent.glob("lib/*/site-packages")
    Folder(site).write(
        {
            "toy_plugin.py": plugin,
            "toy_plugin-1.dist-info/METADATA": "Name: toy-plugin\nVersion: 1\n",
            "toy_plugin-1.dist-info/entry_points.txt": "[samerun.integrations]\ntoy = toy_plugin:patches\n",
        }
    )
    project.activate(environment)
    project.write({"toy/__init__.py": "", "toy/trainer.py": TOY_LIBRARY})
    project.record(TRAIN.replace("[1, 2]", "[2, 1]"))
    shown = project.record(TRAIN)
    assert (shown["metrics"]["sum"]["last"], shown["config"]) == (3, {"count": 2})
    assert project.json("diff")["final_model"] == "different"


OTHER_FINDER = """
    import importlib.machinery, sys
    class Loader:
        def __init__(self, inner): self.inner = inner
        def create_module(self, spec): return None
        def exec_module(self, module):
            self.inner.exec_module(module)
            module.is_theirs = True
    class Finder:
        def find_spec(self, name, path=None, target=None):
            if name == "argparse":
                specs = (one.find_spec(name, path) for one in {asked} if one is not self)
                spec = next(filter(None, specs))
                spec.loader = Loader(spec.loader)
                return spec
    sys.meta_path.insert(0, Finder())
    import argparse
    parser = argparse.ArgumentParser()
    parser.add_argument("--theirs", default=argparse.is_theirs)
    parser.parse_args()
"""


@pytest.mark.parametrize("asked", ["[importlib.machinery.PathFinder]", "sys.meta_path"])
def test_a_module_that_another_library_hooks_at_its_import_gets_both_hooks(project, asked):
    project.record(OTHER_FINDER.format(asked=asked))
    assert project.show()["config"] == {"theirs": True}
