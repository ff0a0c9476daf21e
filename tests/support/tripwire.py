"""Makes a fault strike at a chosen step of a command's work on files, in any of its processes."""

from support.extent import share

_HOOK = """
    import os, sys
    DEED, WHEN, PLACE, TALLY = os.environ["TRIPWIRE"].split(":")
    tally, is_busy = os.open(TALLY, os.O_WRONLY | os.O_APPEND), False
    objects = iter(range(30))  # Hundreds are saved, and all in the same way.

    def is_due():
        os.write(tally, b".")
        return os.lseek(tally, 0, os.SEEK_CUR) == int(WHEN)

    def strike():
        if DEED == "kill":
            os.killpg(0, 9)
        os.rename(PLACE, PLACE + ".gone")

    def hook(event, arguments):
        global is_busy
        is_writing = event == "open" and arguments[2] & os.O_CREAT
        is_changing = event in ("os.mkdir", "os.rename", "os.remove", "os.rmdir", "os.utime")
        is_changing |= event in ("os.link", "os.symlink")
        if is_busy or not (is_writing or is_changing) or isinstance(arguments[0], int):
            return
        path = str(arguments[0])
        if "/objects/" in path and next(objects, None) is None:
            return
        if path.startswith(PLACE) or not path.startswith("/"):
            is_busy = True
            if is_due():
                strike()
            if is_writing and DEED == "kill" and is_due():  # The file is made, and still empty.
                os.close(os.open(path, arguments[2]))
                strike()
            is_busy = False

    sys.addaudithook(hook)
"""


class Tripwire:
    """`deed` is `kill`, for the command's whole group, or `remove`, for the folder `place`.

    A step is the making, renaming, touching or removing of a path that begins with `place`.
    """

    def __init__(self, project, deed, place):
        project.outside.write({"tripwire/sitecustomize.py": _HOOK})
        self._folder, self._tally = project.outside / "tripwire", project.outside / "steps"
        self._deed, self._place = deed, place

    def at(self, step):
        """The variables for a command that the fault is to strike; 0 only counts its steps."""
        self._tally.write_text("")
        setting = f"{self._deed}:{step}:{self._place}:{self._tally}"
        return {"PYTHONPATH": self._folder, "TRIPWIRE": setting}

    def steps(self, count):
        """A share of those that the last command took."""
        taken = self._tally.stat().st_size
        assert taken >= count
        return share(range(1, taken + 1), count)
