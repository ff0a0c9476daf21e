"""Creates virtual environments and installs packages into them.

Every environment that samerun makes is a `Venv`: a cached one with a run's packages, one with a
checkout's requirements, and the thin one of each Trial.
"""

import glob
from collections.abc import Collection

from ..model.errors import BuildError
from ..model.named_tuple import NamedTuple
from ..model.progress import Progress
from ..model.setup import Python
from ..probes.command import ProbeError
from ..probes.python.interpreter import other_python
from ..store.cache.index import index_folder
from .indexes import USERS_INDEXES, IndexChoice
from .uv import run_uv, uv_variables


class UvCommand(NamedTuple):
    """A uv command that acts on an environment, such as `pip install -e .` or `sync`."""

    arguments: tuple[str, ...]
    cwd: str
    stdin: str = ""


class Venv(NamedTuple):
    """A virtual environment. It does not exist on disk until it is created."""

    prefix: str
    #: The variables that uv, and so any package's build script, must not see.
    hidden_variables: Collection[str] = ()

    @property
    def bin(self) -> str:
        return f"{self.prefix}/bin"

    @property
    def executable(self) -> str:
        return f"{self.bin}/python"

    @property
    def site(self) -> str:
        """Its `site-packages`. Raises `OSError` if it does not exist."""
        for found in glob.glob(f"{glob.escape(self.prefix)}/lib/*/site-packages"):
            return found
        raise FileNotFoundError(f"there is no environment in {self.prefix}")

    def create(self, base_executable: str, *, system_site_packages: bool = False) -> None:
        """Makes it, with no packages. Raises `BuildError` if uv cannot."""
        options = ["--no-project", "--no-config", "--python", base_executable]
        if system_site_packages:
            options.append("--system-site-packages")
        if index := index_folder():  # Nothing is downloaded, so the user's uv cache is left alone.
            options += "--cache-dir", f"{index}/uv"
        try:
            run_uv(["venv", *options, self.prefix])
        except ProbeError as error:
            raise BuildError(f"uv could not make an environment: {error}") from None

    def run(
        self,
        command: UvCommand,
        choice: IndexChoice = USERS_INDEXES,
        progress: Progress | None = None,
    ) -> str:
        """Returns the command's standard output. Raises `ProbeError` if it fails."""
        target = {"UV_PROJECT_ENVIRONMENT": self.prefix, "VIRTUAL_ENV": self.prefix}
        return run_uv(
            [*command.arguments, *choice.options, "--python", self.executable],
            command.stdin,
            cwd=command.cwd,
            variables={**choice.added_to(uv_variables(self.hidden_variables)), **target},
            progress=progress,
        )

    def describe(self) -> Python:
        """Its interpreter, with the `sys.path` that the installed packages give it."""
        return other_python(self.executable, {}, flags=("-E", "-s"))
