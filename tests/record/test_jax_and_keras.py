"""JAX with optax, Flax and Equinox, and Keras on two back ends. No script knows samerun."""

import numpy
import pytest

from samerun.record.native.sums import native_sums
from samerun.runs.result import result_of
from support.environments import TESTS_OWN
from support.searching import record

#: Each model is trained for 20 steps. The script prints the checksums that samerun should find.
JAX = """
    import functools, os, cloudpickle, equinox, jax, numpy, optax
    from flax import linen, nnx
    from flax.training.train_state import TrainState
    x, adam = numpy.arange(8, dtype="float32").reshape(4, 2), optax.adam(float(os.getenv("LR", 0.1)))
    def done(weights):
        print("kernel", numpy.asarray(weights).tobytes().hex())

    @functools.partial(jax.jit, donate_argnums=0)
    def linen_step(state):
        loss = lambda params: (state.apply_fn({"params": params}, x) ** 2).mean()
        return state.apply_gradients(grads=jax.grad(loss)(state.params))
    dense = linen.Dense(3)
    state = TrainState.create(apply_fn=dense.apply, params=dense.init(jax.random.key(0), x)["params"], tx=adam)
    for _ in range(20):
        state = linen_step(state)
    done(state.params["kernel"])
    linen_step.lower(state)

    @nnx.jit
    def nnx_step(optimizer, model):
        optimizer.update(model, nnx.grad(lambda model: (model(x) ** 3).mean())(model))
    model = nnx.Sequential(nnx.BatchNorm(2, rngs=nnx.Rngs(0)), nnx.Linear(2, 2, rngs=nnx.Rngs(0)))
    optimizer = nnx.Optimizer(model, adam, wrt=nnx.Param)
    for _ in range(20):
        nnx_step(optimizer, model)
    done(model.layers[1].kernel[...])

    @equinox.filter_jit
    def equinox_step(moments, model):
        updates, moments = adam.update(equinox.filter_grad(lambda model: model(x[1]).sum())(model), moments)
        return moments, equinox.apply_updates(model, updates)
    model = equinox.nn.Linear(2, 5, use_bias=False, key=jax.random.key(0))
    moments = adam.init(model)
    for _ in range(20):
        moments, model = equinox_step(moments, model)
    done(model.weight)

    params = {"eager": jax.numpy.ones(6)}
    for _ in range(20):
        params = optax.apply_updates(params, {"eager": -0.1 * params["eager"]})
    done(params["eager"])

    def body(params, _):
        return optax.apply_updates(params, {"scanned": -0.1 * params["scanned"]}), None
    params, _ = jax.lax.scan(body, {"scanned": jax.numpy.ones(7)}, length=2)
    epoch = jax.jit(lambda params: jax.lax.scan(body, params, length=2)[0])  # It is not traced again.
    for _ in range(19):
        params = epoch(params)
    done(params["scanned"])

    class Scaler:
        @functools.partial(jax.jit, static_argnums=0)
        def double(self, x): return 2 * x
    assert Scaler().double(2) == 4 and cloudpickle.loads(cloudpickle.dumps(jax.jit(abs)))(-1) == 1
"""
#: The model is made and trained, twice in each pass of the loop, within one compiled function.
ALL_IN_ONE_JIT = """
    import sys, jax, numpy, optax
    def train(key):
        def body(params, _):
            for _ in range(2):
                params = optax.apply_updates(params, {"kernel": -0.1 * params["kernel"]})
            return params, params["kernel"] + 1
        params, history = jax.lax.scan(body, {"kernel": jax.random.normal(key, (3,))}, length=4)
        return {"history": history, "state": params}
    key = jax.random.key(0)
    out = jax.jit(jax.vmap(train))(jax.random.split(key)) if sys.argv[1:] else jax.jit(train)(key)
    print("kernel", numpy.asarray(out["state"]["kernel"]).tobytes().hex())
"""
TWO_MODELS_IN_A_STEP = """
    import jax, optax
    shrink = lambda params: optax.apply_updates(params, jax.tree.map(lambda x: -0.1 * x, params))
    step = jax.jit(lambda actor, critic: (shrink(actor), shrink(critic)), donate_argnums=(0, 1))
    models = {"actor": jax.numpy.ones(2)}, {"critic": jax.numpy.ones(3)}
    for _ in range(8):
        models = step(*models)
"""
KERAS = """
    import keras, numpy, sys
    class Peek(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs):
            print("\\nmidway", self.model.get_weights()[-2].tobytes().hex())
    keras.utils.set_random_seed(0)
    x = numpy.random.rand(20, 2).astype("float32")
    model = keras.Sequential([keras.Input((2,)), keras.layers.BatchNormalization(), keras.layers.Dense(1)])
    model.compile(keras.optimizers.SGD(0.25), "mse", metrics=["mae"])
    history = model.fit(x, x.sum(1), batch_size=2, epochs=2, validation_data=(x, x.sum(1)),
                        callbacks=[Peek() for _ in sys.argv[1:]]).history
    model.evaluate(x, x.sum(1), verbose=0)
    print("kernel", model.get_weights()[-2].tobytes().hex())
    print("history", *map(repr, history["val_mae"]))
"""


@pytest.fixture(autouse=True)
def _libraries(project):
    project.activate(TESTS_OWN)


def printed(text, word):
    return [line.split()[1:] for line in text.splitlines() if line.startswith(word)]


def fingerprints(project, run="last"):
    return {(one.of, one.step): one for one in result_of(project.stored_run(run)).weights[0]}


def checksum(kernel):
    array = numpy.frombuffer(bytes.fromhex(kernel), "float32")
    return f"{native_sums().checksum(array.ctypes.data, array.size, 4):016x}"


def test_jax_steps_are_fingerprinted_by_name_and_no_bit_changes(project):
    plain = project.write({"train.py": JAX}).call("python", "train.py").stdout
    assert project.run(flags=("--name", "good")).stdout == plain
    found, shown = fingerprints(project), project.show()
    names = ("kernel", "layers.1.kernel", "weight", "eager", "scanned")
    for number, (name, (kernel,)) in enumerate(zip(names, printed(plain, "kernel"), strict=True)):
        assert [step for of, step in found if of == f"optimizer {number}"] == [*range(17), 20]
        assert dict(found[f"optimizer {number}", 20].items())[name] == checksum(kernel)
        assert dict(found[f"optimizer {number}", 0].items())[name] != 16 * "0"
    assert found["buffers 1", 20].names == ("layers.0.mean", "layers.0.var")
    assert (shown["library_settings"]["JAX"]["backend"], shown["gaps"]) == ("cpu", [])

    assert project.replay("--current-env", "--steps", "3")["stopped"]
    record(project, "bad", env={"JAX_THREEFRY_PARTITIONABLE": 0})
    answer = project.json("diff", "good", "bad")
    suspect = answer["changes"][0]
    assert [effect["name"] for effect in suspect["effects"]] == ["JAX threefry_partitionable"]
    assert answer["divergence"]["first"] == "initial-weights"
    assert "good trained with JAX" in project.json("trace", "good", "bad", code=3)["problem"]


def test_two_models_that_one_step_updates_are_one_from_the_start(project):
    project.record(TWO_MODELS_IN_A_STEP)
    found = {key: one.names for key, one in fingerprints(project).items()}
    assert found == {("optimizer 0", step): ("actor", "critic") for step in range(9)}
    stopped = project.replay("--current-env", "--steps", "3")["run"]
    assert max(step for _, step in fingerprints(project, stopped)) == 4


@pytest.mark.parametrize("arguments", [(), ("vmap",)])
def test_a_training_that_is_compiled_whole_has_its_final_weights(project, arguments):
    project.write({"train.py": ALL_IN_ONE_JIT})
    ((kernel,),) = printed(project.run("python", "train.py", *arguments).stdout, "kernel")
    found = {key: list(one.items()) for key, one in fingerprints(project).items()}
    assert found == {("optimizer 0", 1): [("kernel", checksum(kernel))]}
    assert project.show()["gaps"] == []


@pytest.mark.parametrize("backend", ["jax", "torch"])
def test_keras_fit_is_recorded_at_full_precision_and_no_bit_changes(project, backend):
    project.variables.update(KERAS_BACKEND=backend)
    plain = project.write({"train.py": KERAS}).call("python", "train.py", "--peek").stdout
    assert printed(project.run().stdout, "kernel") == printed(plain, "kernel")
    shown, found = project.show(), fingerprints(project)
    assert [*project.metric("val_mae")] == [*enumerate(map(float, printed(plain, "history")[0]), 1)]
    assert {"loss", "mae", "val_loss", "evaluate/mae"} <= shown["metrics"].keys()
    config = shown["config"]
    assert (config["batch_size"], config["epochs"], config["optimizer"]["learning_rate"]) == (
        2,
        2,
        0.25,
    )
    assert (shown["library_settings"]["Keras"]["backend"], shown["gaps"]) == (backend, [])
    assert (
        checksum(printed(plain, "kernel")[0][0]) in dict(found["optimizer 0", 20].items()).values()
    )
    assert (
        checksum(printed(plain, "midway")[2][0]) in dict(found["optimizer 0", 3].items()).values()
    )
    assert len(found["buffers 0", 20].names) == 2
    if backend == "jax":
        assert project.replay("--current-env")["final_model"] == "identical"
        assert project.replay("--current-env", "--steps", "3")["unjudged"] == []
