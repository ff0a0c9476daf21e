"""The errors that a user can cause and mend."""


class SamerunError(Exception):
    """Bad usage or input. The message names the cause and, where there is one, the way out."""


class FormatError(SamerunError):
    """Data that does not have the shape that its reader expects."""

    def __init__(self, problem: str, where: tuple[str, ...] = ()) -> None:
        super().__init__(f"{'.'.join(where)}: {problem}" if where else problem)
        self.problem = problem
        self.where = where

    def inside(self, key: object) -> "FormatError":
        """The same error, as seen from the container that holds the bad value under `key`."""
        return FormatError(self.problem, (str(key), *self.where))


class NewerFormatError(SamerunError):
    """A record that a later release of samerun wrote."""


class BuildError(SamerunError):
    """A Setup cannot be put together here, which says nothing of its Result."""

    def __init__(self, problem: str, fix: str | None = None) -> None:
        super().__init__(problem)
        self.fix = fix


def reason(error: BaseException) -> str:
    """An exception as the end of a sentence for users."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror + (f": {error.filename}" if error.filename else "")
    if isinstance(error, SamerunError):
        return str(error)
    return f"{type(error).__name__}: {error}"
