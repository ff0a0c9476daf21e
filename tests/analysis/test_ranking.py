"""What differed first puts the suspects that fit it first."""

import pytest

from samerun.analysis.changes import find_changes
from samerun.analysis.changes.effects import attach_effects
from samerun.analysis.changes.pair import SetupPair, change
from samerun.analysis.changes.ranking import rank
from samerun.model.chance import Entropy, SystemSeed
from samerun.model.change import Suspicion
from samerun.model.result import Divergence, Hyperparameter, Judgement
from samerun.model.setup import Input, Output, Package, Program, Python, Setup


def edit(name, line, **more):
    return change("file", name, "1", "2", patch=f"--- a\n+++ b\n@@\n+{line}\n", **more)


CHANGES = [
    change("input", "notes.csv", "1", "2", suspicion=Suspicion.DATA),
    edit("comment.py", "# lr, loss, batch", cosmetic=True, suspicion=Suspicion.COSMETIC),
    change("argument", "--log-interval", "0.1", "0.2"),
    change("argument", "--bn-momentum", "0.5", "0.9"),
    edit("objective.py", "loss = loss * 2"),
    edit("setup.py", "weight_decay = 0.3"),
    change("argument", "-a", "1e-1", "0.2"),
]


@pytest.mark.parametrize(
    ("divergence", "likeliest"),
    [
        (Divergence(), "notes.csv"),
        (Divergence(first="batch"), "notes.csv"),
        (Divergence(first="gradients"), "objective.py"),
        (Divergence(first="buffers"), "--bn-momentum"),
        (
            Divergence(first="hyperparameters", hyperparameters=(Hyperparameter("lr", 0.1, 0.2),)),
            "-a",
        ),
        (
            Divergence(
                first="hyperparameters", hyperparameters=(Hyperparameter("weight_decay", 0, 0.3),)
            ),
            "setup.py",
        ),
    ],
)
def test_the_suspect_that_fits_comes_first_and_none_is_cleared(divergence, likeliest):
    pair = SetupPair(Setup(), Setup(), judgement=Judgement("diverged", "weights", divergence))
    ranked = rank(pair, CHANGES)
    assert [one.name for one in (ranked[0], *ranked[-2:])] == [
        likeliest,
        "--log-interval",
        "comment.py",
    ]
    assert all(one.suspect for one in ranked)


def ranked_names(first, *changes):
    judgement = Judgement("diverged", "weights", Divergence(first=first))
    return [
        one.name for one in rank(SetupPair(Setup(), Setup(), judgement=judgement), list(changes))
    ]


def test_a_librarys_generator_comes_before_chance_and_an_unrelated_variable_after_it():
    setting = change("setting", "JAX threefry_partitionable", True, False)
    assert ranked_names(
        "initial-weights",
        change("variable", "TZ", None, "UTC"),
        change("seed", "drawn seeds", 1, 2, suspicion=Suspicion.UNSEEDED),
        change("variable", "JAX_THREEFRY", None, "0")._replace(effects=(setting,)),
    ) == ["JAX_THREEFRY", "drawn seeds", "TZ"]


def test_an_activation_fits_the_gradients_and_the_words_of_an_unopened_file_fit_nothing():
    assert ranked_names(
        "gradients",
        edit("notes.json", "loss", suspicion=Suspicion.UNKNOWN),
        change("argument", "--patience", "100", "50", suspicion=Suspicion.USED),
        edit("model.py", "x = F.relu(x)", suspicion=Suspicion.USED),
    ) == ["model.py", "--patience", "notes.json"]


def test_a_librarys_setting_follows_from_its_own_file_and_nothing_from_a_reworded_print():
    causes = [
        edit("train.py", 'print("Done")', suspicion=Suspicion.REPORTING),
        edit("model.py", "depth = 3", suspicion=Suspicion.USED),
        change("input", "/home/me/.keras/keras.json", "1", "2"),
    ]
    effects = [change("setting", "Keras floatx", "32", "16"), change("config", "rate", 1, 2)]
    attached = attach_effects(SetupPair(Setup(), Setup()), causes, effects)
    assert [[one.name for one in cause.effects] for cause in attached] == [
        [],
        ["rate"],
        ["Keras floatx"],
    ]


def test_of_two_files_that_may_explain_a_setting_it_follows_from_the_one_that_ran():
    causes = [
        edit("a.json", "x", suspicion=Suspicion.UNKNOWN),
        edit("train.py", "x", suspicion=Suspicion.USED),
    ]
    attached = attach_effects(SetupPair(Setup(), Setup()), causes, [change("config", "rate", 1, 2)])
    assert [len(cause.effects) for cause in attached] == [0, 1]


def test_a_changed_package_comes_before_the_seed_that_it_took_and_the_variable_that_it_set():
    def setup(version, entropy, later_variables):
        seed = SystemSeed("site", "train.py:3", "numpy", entropy, entropy, package="gym")
        return Setup(
            python=Python("3.12.0", "/env/bin/python"),
            packages=(Package("gym", version, "index", imported=True),),
            programs=(Program(("train.py",), entropy=Entropy(entropy), system_seeds=(seed,)),),
            later_variables=later_variables,
        )

    def suspects(version):
        judgement = Judgement("diverged", "weights", Divergence(first="batch"))
        sides = setup("1", "a", {"SDL_AUDIODRIVER": "dsp"}), setup(version, "b", {})
        return [c.name for c in find_changes(SetupPair(*sides, judgement=judgement)) if c.suspect]

    assert suspects("2") == ["gym", "SDL_AUDIODRIVER", "train.py:3"]
    assert suspects("1") == ["train.py:3", "SDL_AUDIODRIVER"]


@pytest.mark.parametrize(
    ("name", "a", "b", "is_suspect"),
    [
        ("_TORCHINDUCTOR_PYOBJECT_TENSOR_DATA_PTR", "1399", "1402", False),
        ("TRITON_PTXAS_PATH", "/venv/torch/bin/ptxas", None, False),
        ("TRITON_CACHE_DIR", "/tmp/torchinductor_me/triton/0", "/elsewhere/triton/0", False),
        ("QT_PLUGINS", "/a/lib/site-packages/cv2/qt", "/b/lib/site-packages/cv2/qt", False),
        ("FLAGS", "-I/a/lib/site-packages/x -g", "-I/b/lib/site-packages/x -g", False),
        ("SCRATCH", "/tmp/work", "/fast/work", False),
        ("QT_PLUGINS", "/a/lib/site-packages/cv2/qt", "/b/lib/site-packages/PyQt5/qt", True),
        ("DATA", "/data/tmp/images", "/data/fast/images", True),
        ("DATA", "/tmp2/images", "/fast2/images", True),
    ],
)
def test_a_variable_that_a_library_sets_to_an_address_or_a_place_is_no_suspect(
    name, a, b, is_suspect
):
    def setup(prefix, value, **variables):
        python = Python("3.12.0", "/python", path=(f"{prefix}/lib/site-packages",))
        return Setup(python=python, variables=variables, later_variables={name: value})

    changes = find_changes(SetupPair(setup("/a", a), setup("/b", b, TMPDIR="/fast")))
    assert any(change.suspect for change in changes if change.name == name) == is_suspect


@pytest.mark.parametrize(
    ("old", "new", "line", "owner"),
    [
        ("5221526", "599078334", "momentum = 0.8", "drawn seeds"),
        ("1", "2", "set_all(2)", "train.py"),
        ("5221526", "599078334", "seed = 599078334", "train.py"),
    ],
)
def test_a_seed_that_looks_drawn_is_put_beneath_the_generator(old, new, line, owner):
    causes = [edit("train.py", line), change("seed", "drawn seeds", "a", "b")]
    effects = [change("seed", "random.seed", old, new)]
    attached = attach_effects(SetupPair(Setup(), Setup()), causes, effects)
    assert [one.name for one in attached if one.effects] == [owner]


@pytest.mark.parametrize(
    ("value", "read", "is_output"),
    [
        ("out/{}", "data/x", True),
        ("out/{}/runs/today", "data/x", True),
        ("out/{}/start.pt", "out/{}/start.pt", False),
        ("out/{}/shards/0", "out", False),
        ("org/model-{}", "data/x", False),
    ],
)
def test_a_path_that_lies_unused_among_the_outputs_only_says_where_to_write(value, read, is_output):
    def setup(name):
        return Setup(
            cwd="/p",
            inputs=(Input(f"/p/{read.format(name)}", 1),),
            outputs=(Output(f"/p/out/{name}/model.pt"),),
            watched_native=True,
        )

    pair = SetupPair(setup("a"), setup("b"))
    assert pair.are_output_paths(value.format("a"), value.format("b")) == is_output
