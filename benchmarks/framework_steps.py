"""Prints the CPU seconds of 1,000 steps of about 20 ms in one library, and those in the hooks.

Two runs differ by more than the hooks cost, so the hooks are timed within one run: all that the
recorder's own code does on this thread, from the first step to the closing of the record.
"""

import gc
import os
import sys
import time

import numpy

STEPS, BATCH = 1000, 128
WIDTH, LAYERS = 180, 24  # 0.8 million parameters in 48 arrays, as in torch_steps.py.

recorder = sys._samerun_interfaces[1]
spent, is_in_a_hook = 0.0, False


def timed(function, *, is_hook=True):
    """Adds its time to that of the hooks. If it is no hook, takes its time out of its caller's."""

    def call(*arguments, **options):
        global spent, is_in_a_hook
        if is_in_a_hook == is_hook:
            return function(*arguments, **options)
        began, is_in_a_hook = time.thread_time(), is_hook
        try:
            return function(*arguments, **options)
        finally:
            spent += (time.thread_time() - began) * (1 if is_hook else -1)
            is_in_a_hook = not is_hook

    return call


def recorder_class(name):
    """It is there once the script has imported its library."""
    modules = (one for key, one in list(sys.modules.items()) if ".record." in key)
    return next(getattr(module, name) for module in modules if hasattr(module, name))


def time_method(class_name, name):
    cls = recorder_class(class_name)
    setattr(cls, name, timed(getattr(cls, name)))


def time_outside_of(wrapper):
    """Times a wrapper of the recorder's, less the library's function that it calls."""
    (cell,) = (cell for cell in wrapper.__closure__ if cell.cell_contents is wrapper.__wrapped__)
    cell.cell_contents = timed(wrapper.__wrapped__, is_hook=False)
    return timed(wrapper)


def time_jitted_calls():
    (hooks,) = (one for one in gc.get_objects() if type(one).__name__ == "_JaxHooks")
    call = hooks.call
    hooks.call = timed(lambda function, *a, **k: call(timed(function, is_hook=False), *a, **k))


def table(rows, columns):
    x = numpy.random.default_rng(0).normal(size=(rows, columns)).astype("float32")
    return x, numpy.sin(x).sum(1)


def with_jax():
    import jax
    import optax

    time_jitted_calls()
    x, _ = table(BATCH, WIDTH)
    layer = {"kernel": numpy.eye(WIDTH, dtype="float32"), "bias": x[0]}
    optimizer = optax.adamw(1e-4)

    def loss(params):
        y = x
        for one in params.values():
            y = jax.numpy.tanh(y @ one["kernel"] + one["bias"])
        return (y**2).mean()

    @jax.jit
    def step(params, state):
        updates, state = optimizer.update(jax.grad(loss)(params), state, params)
        return optax.apply_updates(params, updates), state

    def train():
        params = {f"Dense_{number}": layer for number in range(LAYERS)}
        state = optimizer.init(params)
        for _ in range(STEPS):
            params, state = jax.block_until_ready(step(params, state))

    return train


def with_keras():
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    x, _ = table(BATCH * STEPS // 10, WIDTH)
    layers = [keras.layers.Dense(WIDTH, "tanh") for _ in range(LAYERS)]
    model = keras.Sequential([keras.Input((WIDTH,)), *layers])
    model.compile("adamw", "mse")
    callbacks = keras.callbacks.CallbackList
    for name in ("on_train_batch_begin", "on_train_batch_end"):
        setattr(callbacks, name, time_outside_of(getattr(callbacks, name)))
    time_jitted_calls()
    return lambda: model.fit(x, x, batch_size=BATCH, epochs=10, verbose=0)


def with_lightgbm():
    import lightgbm

    time_method("_Training", "__call__")
    time_method("_Training", "flush")
    data = lightgbm.Dataset(*table(100_000, 20))
    params = {"num_threads": 1, "verbose": -1, "metric": ["l1", "l2"], "learning_rate": 0.01}
    return lambda: lightgbm.train(params, data, STEPS, valid_sets=[data])


def with_xgboost():
    import xgboost

    container = xgboost.callback.CallbackContainer
    container.after_iteration = time_outside_of(container.after_iteration)
    data = xgboost.DMatrix(*table(80_000, 20))
    params = {"nthread": 1, "eval_metric": ["mae", "rmse"], "eta": 0.01}
    return lambda: xgboost.train(params, data, STEPS, evals=[(data, "train")], verbose_eval=False)


def with_sklearn():
    from sklearn.ensemble import GradientBoostingRegressor

    return lambda: GradientBoostingRegressor(n_estimators=STEPS).fit(*table(3000, 20))


make_hook = recorder.metrics.hook
recorder.metrics.hook = lambda *arguments: timed(make_hook(*arguments))
train = globals()[f"with_{sys.argv[1]}"]()
spent, began = 0.0, time.process_time()
train()
timed(recorder.dispatcher.dispatch)(lambda session: session.run_closers())
print(time.process_time() - began, spent)
