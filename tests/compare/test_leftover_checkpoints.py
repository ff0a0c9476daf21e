"""A library may resume by itself from a checkpoint that the user's own run left in their home."""

import pytest

from support.environments import TESTS_OWN
from support.suites import begin, compare, problems

TRAIN = """
    import glob, os, sys, torch
    from settings import SCALE
    epochs, folder = int(sys.argv[1]), os.path.expanduser("~/models")
    torch.manual_seed(0)
    model, done = torch.nn.Linear(1, 1), 0
    optimizer = torch.optim.{optimizer}(model.parameters(), 0.1 * SCALE)
    for path in glob.glob(folder + "/*"):
        weights, state, done = torch.load(open(path, "rb"))
        model.load_state_dict(weights), optimizer.load_state_dict(state)
    for _ in range(done, epochs):
        model(torch.ones(1)).backward()
        optimizer.step()
    if done < epochs:
        os.makedirs(folder, exist_ok=True)
        torch.save((model.state_dict(), optimizer.state_dict(), epochs), f"{{folder}}/{name}")
    print("loss", model(torch.ones(1)).item())
"""


def begin_after_a_run(project, epochs, optimizer="SGD", name="last.pt", **options):
    """That run is not recorded."""
    script = TRAIN.format(optimizer=optimizer, name=name)
    project.activate(TESTS_OWN)
    begin(project, {"train.py": script}, command=f"python train.py {epochs}", seeds=[0], **options)
    project.call("python", "train.py", "2")
    project.write({"settings.py": "SCALE = 5"})


@pytest.mark.parametrize(
    ("epochs", "optimizer", "name"),
    [(2, "SGD", "last.pt"), (3, "SGD", "epoch-{epochs}.pt"), (3, "Adam", "{'a' * epochs}.pt")],
    ids=["finished", "saves-the-next", "optimizer-state"],
)
def test_sides_that_resume_from_it_do_not_count(project, epochs, optimizer, name):
    begin_after_a_run(project, epochs, optimizer, name)
    problem = problems(compare(project, "--current-env", verdict="inconclusive"))
    assert f"it loaded {project.variables['HOME']}/models/" in problem


def test_one_that_the_suite_lists_is_data(project):
    begin_after_a_run(project, 2, top='data = ["~/models"]')
    compare(project, "--current-env", verdict="identical")


@pytest.mark.parametrize(
    ("epochs", "name"),
    [(3, "{'a' * epochs}.pt"), (0, "model.safetensors")],
    ids=["fine-tuning", "evaluation"],
)
def test_pretrained_weights_are_no_leftover(project, epochs, name):
    begin_after_a_run(project, epochs, name=name)
    compare(project, "--current-env", verdict="identical")


@pytest.mark.parametrize(("writer", "verdict"), [("train", "inconclusive"), ("other", "identical")])
def test_with_no_torch_it_counts_if_the_same_script_wrote_it(project, writer, verdict):
    script = """
        import pathlib
        from settings import SCALE
        if not (saved := pathlib.Path.home() / "forest.joblib").exists():
            saved.write_text(str(SCALE))
        print("loss", saved.read_text())
    """
    begin(project, {"train.py": script, "other.py": script})
    project.samerun("run", "--", "python", f"{writer}.py")
    project.write({"settings.py": "SCALE = 5"})
    (result,) = compare(project, "--current-env", verdict=verdict)["results"]
    assert str(result["note"]).endswith("with seeds 0, 1") == (verdict == "inconclusive")


def test_a_first_stage_that_a_recorded_run_saved_is_one(project):
    script = TRAIN.format(optimizer="SGD", name="{'a' * epochs}.pt")
    project.activate(TESTS_OWN)
    begin(project, {"train.py": script}, command="python train.py 3", seeds=[0])
    project.samerun("run", "--", "python", "train.py", "2")
    assert "/aa.pt" in problems(compare(project, "--current-env", verdict="inconclusive"))
