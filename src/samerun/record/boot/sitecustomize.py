"""Loads samerun's recorder into a Python that `samerun run` has started, and leaves no trace.

Any interpreter may import this, Python 2.7 included, and it must never raise.
"""

import gc
import os
import sys

PACKAGE = "_samerun"


def remove_from_path(folder):  # type: (str) -> None
    """Take the boot folder off the path. `launch_context.with_recorder` explains the slash."""
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    indexes = [n for n, entry in enumerate(sys.path) if os.path.abspath(entry) == folder]
    if indexes and len(entries) > 1 and folder + "/" in entries and os.getcwd() not in sys.path:
        sys.path[indexes.pop()] = os.getcwd()
    for index in reversed(indexes):
        del sys.path[index]
    for entry in (folder, folder + "/"):
        sys.path_importer_cache.pop(entry, None)


def restore_variables(folder):  # type: (str) -> None
    """Undo what `enter_python`, in the preloaded library, set for this Python's start."""
    path, variables = os.environ.get("PYTHONPATH", ""), os.environ
    if path == folder:
        del variables["PYTHONPATH"]
    elif path == folder + "/" or path.startswith(folder + os.pathsep):
        variables["PYTHONPATH"] = path[len(folder) + 1 :]
    if variables.get("PYTHONHASHSEED", "") == variables.get("SAMERUN_HASH_SEED"):
        del variables["PYTHONHASHSEED"]


def import_shadowed_sitecustomize():  # type: () -> None
    """Import the module of this name that would have been found without samerun."""
    this = sys.modules.pop("sitecustomize")
    try:
        __import__("sitecustomize")
    except ImportError as error:
        if "sitecustomize" not in str(error):
            raise
    finally:
        # The import system expects to find a module here, and Python 2 clears one that is dropped.
        sys.modules.setdefault("sitecustomize", this)
        sys.modules["sitecustomize"].__dict__.setdefault("_samerun_shim", this)


def is_samerun_itself():  # type: () -> bool
    arguments = sys.orig_argv[1:3]
    return arguments == ["-m", "samerun"] or os.path.basename("".join(arguments[:1])) == "samerun"


def is_a_query_of_uv():  # type: () -> bool
    """uv asks a Python about itself whenever its cache has no answer, with code in a new folder."""
    return "-I" in sys.orig_argv and "python.get_interpreter_info import" in sys.orig_argv[-1]


def load_recorder(package_folder):  # type: (str) -> None
    """Import the recorder by its path, so that nothing else of its environment can be imported.

    It gets the standard library alone, and private copies of it: a module left in `sys.modules`
    would hide the program's own `token.py` or `random.py`.
    """
    path, loaded, is_collecting = sys.path[:], set(sys.modules), gc.isenabled()
    gc.disable()  # As `collector_paused` does, which cannot be imported yet.
    standard = os.path.dirname(os.__file__)
    sys.path[:] = [standard] + [entry for entry in path if entry.endswith("lib-dynload")]
    try:
        package = type(sys)(PACKAGE)
        package.__path__ = [package_folder]
        sys.modules[PACKAGE] = package
        recorder = __import__(PACKAGE + ".record.recorder", fromlist=["boot"])
        sys.path[:] = path
        recorder.boot()
    finally:
        if is_collecting:
            gc.enable()
        sys.path[:] = path
        for name in set(sys.modules) - loaded:
            # Two copies of `threading` would each think that it owns the main thread.
            if name[0] != "_" and name != "threading" and name not in sys.builtin_module_names:
                del sys.modules[name]


def request_fallback():  # type: () -> None
    try:
        pipe = os.open(os.environ["SAMERUN_CHANNEL"], os.O_WRONLY | os.O_NONBLOCK)
        os.write(pipe, ("python %d %s\0" % (os.getpid(), sys.executable)).encode("utf-8"))
        os.close(pipe)
    except Exception:
        pass


def main():  # type: () -> None
    folder = os.path.dirname(os.path.abspath(__file__))
    remove_from_path(folder)
    if os.environ.get("SAMERUN_FILE_LOG"):
        restore_variables(folder)
    try:
        import_shadowed_sitecustomize()
    finally:
        if os.environ.get("SAMERUN_LAUNCH", "").startswith("{") and PACKAGE not in sys.modules:
            try:
                if sys.version_info < (3, 10):
                    request_fallback()
                elif not is_samerun_itself() and not is_a_query_of_uv():
                    load_recorder(os.path.dirname(os.path.dirname(folder)))
            except Exception:
                request_fallback()


main()
