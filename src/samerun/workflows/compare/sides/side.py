"""One side of a comparison: its Trials, and the cache key of each."""

import os
import time
from collections.abc import Collection, Sequence

from ....analysis.variable_names import is_of_a_rank, is_of_a_scheduler
from ....config.suite import Experiment, Suite
from ....environments.uv import index_variables
from ....environments.uv_run import UvRun, parse_uv_run, without_extra_requirements
from ....model.chance import SEED_OFFSET
from ....model.codec import encode
from ....model.gpus import SELECTORS
from ....model.manifest import content_hash, hash_bytes
from ....model.named_tuple import NamedTuple
from ....model.paths import absolute, is_site_folder, is_within, relative
from ....model.progress import Progress
from ....model.setup import REDACTED, Machine, Python, Seed, Setup, Source
from ....trials.sandbox.command import PORT
from ....trials.trial import Trial
from ..cache.key import CacheKey, numeric_variables, split_content
from ..verdict.records import ComparedRef, Role
from .data import SuiteData
from .generated_files import GeneratedFiles
from .packages import ActiveEnvironment, FreshEnvironment, InstalledEnvironment
from .sources import SideSources

_THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"),
    *("NUMEXPR_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"),
)
#: torchrun takes the default of its `--master-port` from the last of these.
_RENDEZVOUS = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": PORT, "PET_MASTER_PORT": PORT}
#: They are no secrets, but open the way to some.
_AGENTS = ("SSH_AUTH_SOCK", "GIT_ASKPASS", "KRB5CCNAME")


class CacheMetadata(NamedTuple):
    """What is cached with a run, to tell later whether it will do and why not."""

    experiment: str
    key: CacheKey
    #: The hash of the files that are no part of the content.
    ignored: str
    #: The run of `prepare`, and the files that it and the build made or changed.
    preparation: str | None = None
    added: tuple[str, ...] = ()


class Side:
    def __init__(
        self, role: Role, code: SideSources, suite: Suite, data: SuiteData, passed: Collection[str]
    ) -> None:
        """A fork gets no secret variable but those that are `passed`."""
        self.role, self.code, self._suite, self._data = role, code, suite, data
        given = {**index_variables(), **code.project.variables}
        stored = code.project.redactor.variables(given)
        secret = {name for name in given if stored[name] != given[name] or name in _AGENTS}
        self._hidden = tuple(sorted(secret - set(passed))) if code.ref.is_fork else ()
        self._inherited = {
            name: stored[name]
            for name in code.project.variables
            if name not in (*self._hidden, *SELECTORS)
            and not (is_of_a_scheduler(name) or is_of_a_rank(name))
        }
        root, source = code.project.root, code.source
        self.compared_ref = ComparedRef(
            ref=code.label,
            commit=source.commit,
            subject=source.subject,
            content_hash=code.content_hash(root, suite.ignore),
            dirty=bool(source.dirty),
            is_fork=code.ref.is_fork,
        )
        #: The files that are no part of its content, and yet might be read.
        self.ignored = split_content(code.manifest, suite.ignore)[1]
        #: The first of its environments; None until their packages have been worked out.
        self.environment: ActiveEnvironment | FreshEnvironment | None = None
        #: One for each way in which the commands call `uv run`.
        self._environments: dict[UvRun | None, ActiveEnvironment | FreshEnvironment] = {}
        self._installed: dict[ActiveEnvironment | FreshEnvironment, InstalledEnvironment] = {}
        self._folders: dict[str, str] = {}
        self.preparation_id: str | None = None
        self._prepared_files: dict[str, str] = {}

    def resolve_environments(
        self,
        experiments: Sequence[Experiment],
        active: Python,
        progress: Progress,
        *,
        is_fresh: bool,
        may_build: bool,
    ) -> None:
        """Work its Python and packages out. Raises `BuildError` if they cannot be."""
        code, suite = self.code, self._suite
        wanted = dict.fromkeys(map(self._uv_run_of, (*experiments, *filter(None, [suite.prepare]))))
        if is_fresh:
            progress.update(f"Resolving the requirements of {code.name}")
            self._inherited.pop("PYTHONPATH", None)
            fresh = {
                uv_run: FreshEnvironment(code, suite, uv_run, active, self._hidden, progress)
                for uv_run in wanted
            }
            # Resolving may write a uv.lock, so each has chosen what to install before that.
            for uv_run, environment in fresh.items():
                environment.resolve(may_build=may_build)
                self._environments[uv_run] = environment
        else:
            self._environments = dict.fromkeys(wanted, ActiveEnvironment(code, active))
        self.environment = self.environment_for(experiments[0])
        for experiment in suite.experiments:
            entries = {**self._inherited, **self._declared(experiment, 0)}.get("PYTHONPATH", "")
            for entry in filter(None, entries.split(os.pathsep)):
                path = os.path.realpath(
                    absolute(entry, absolute(experiment.cwd, code.project.root))
                )
                is_code = os.path.isdir(path) and not is_site_folder(path)
                if is_code and not is_within(code.project.root, path):
                    code.add_source(Source(os.path.basename(path), "path", path))
        for path, source in list(code.sources.items())[1:]:
            self._folders[source.name] = f"a folder ({code.content_hash(path, suite.ignore)[:12]})"

    def _uv_run_of(self, step: Experiment) -> UvRun | None:
        """A `prepare` with no `uv run` of its own runs in the first experiment's environment."""
        found = parse_uv_run(step.command, step.cwd)
        if found is None and step is self._suite.prepare:
            return self._uv_run_of(self._suite.experiments[0])
        return found

    def environment_for(self, step: Experiment) -> ActiveEnvironment | FreshEnvironment:
        return self._environments[self._uv_run_of(step)]

    def install(self, progress: Progress) -> None:
        environments = dict.fromkeys(self._environments.values())
        self._installed = {
            environment: environment.install(progress) for environment in environments
        }

    def _packages(self, experiment: Experiment) -> dict[str, str]:
        own, prepare = self.environment_for(experiment).versions, self._suite.prepare
        others = self.environment_for(prepare).versions.items() if prepare else ()
        more = {f"{name} (of `prepare`)": v for name, v in others if own.get(name) != v}
        return {**own, **more, **self._folders}

    def variables(self, step: Experiment, seed: int) -> dict[str, str]:
        """Those that a Trial would be given now, as its record would have them."""
        own = self.code.project.redactor.variables(self._own_variables(step, seed))
        return {**self._inherited, **own}

    def key(self, experiment: Experiment, seed: int) -> CacheKey:
        project, prepare = self.code.project, self._suite.prepare
        python = self.environment_for(experiment).python
        steps = (*filter(None, [prepare]), experiment)
        variables = numeric_variables(self._inherited)
        for step in steps:
            variables.update(project.redactor.variables(self._own_variables(step, seed)))
        return CacheKey(
            content=self.compared_ref.content_hash,
            command=project.redactor.command(
                _filled(word, experiment, seed) for word in experiment.command
            ),
            cwd=experiment.cwd,
            seed=seed,
            variables={
                name: value.replace(project.root, ".")
                for name, value in variables.items()
                if REDACTED not in value
                and (name not in _THREAD_VARIABLES or name in experiment.variables)
            },
            data={name: self._data.declared(name).fingerprint for s in steps for name in s.data},
            packages=self._packages(experiment),
            python=f"{python.implementation} {python.version}".removeprefix("cpython "),
            threads=experiment.threads,
            cpus=experiment.resources.cpus,
            gpus=experiment.resources.gpus,
            prepare=project.redactor.command(prepare.command if prepare else ()),
            masked=self._masked(steps),
            allow_network=any(step.allow_network for step in steps),
        )

    def _masked(self, steps: Sequence[Experiment]) -> str:
        """A hash of what the suite says, and the key does not since it looks like a secret."""
        redactor, masked = self.code.project.redactor, list[str]()
        for step in steps:
            settings = (f"{name}={value}" for name, value in step.variables.items() if value)
            words = (*step.command, *settings)
            masked += (
                w for w, shown in zip(words, redactor.command(words), strict=True) if w != shown
            )
        return hash_bytes(repr(masked).encode())[:12] if masked else ""

    def _declared(self, experiment: Experiment, seed: int) -> dict[str, str]:
        present = {k: v for k, v in self.code.project.variables.items() if k not in self._hidden}
        return {
            name: present[name] if value is None else _filled(value, experiment, seed)
            for name, value in experiment.variables.items()
            if value is not None or name in present
        }

    def _own_variables(self, experiment: Experiment, seed: int) -> dict[str, str]:
        own = dict.fromkeys(_THREAD_VARIABLES, str(experiment.threads))
        if experiment.vary_seeds:
            own[SEED_OFFSET] = str(seed)
        return {**own, "PYTHONHASHSEED": str(seed % 2**32), **self._declared(experiment, seed)}

    def trial(self, experiment: Experiment, seed: int) -> Trial:
        key, ignored = self.key(experiment, seed), content_hash(self.ignored)
        about = CacheMetadata(
            experiment.name, key, ignored, self.preparation_id, self.code.generated_paths
        )
        return self._trial(experiment, seed)._replace(
            cache_key=key.digest, cache_metadata=encode(about)
        )

    def preparation(self) -> Trial | None:
        """The Trial of the suite's `prepare`. What it makes is to be taken in with `adopt`."""
        if self._suite.prepare is None:
            return None
        trial = self._trial(self._suite.prepare, 0)
        return trial._replace(
            # It is not one of several side by side, so it may use all the cores.
            setup=trial.setup._replace(machine=Machine()),
            name=f"prepare, {self.role}",
            is_local=True,
            into=os.path.realpath(f"{self.code.folder}/prepared"),
        )

    def adopt(self, preparation: Trial, run_id: str, written: dict[str, str]) -> None:
        assert self._suite.prepare is not None
        self.preparation_id, self._prepared_files = run_id, written
        code = self.code
        environment = self._installed[self.environment_for(self._suite.prepare)].shown.prefix
        for path, tree in code.trees.items():
            given = {relative(p, path) for p in (*preparation.inputs, str(environment))}
            additions = GeneratedFiles(code.project.objects, code.project.redactor)
            copy = f"{preparation.into}/root{path}"
            code.trees[path] = additions.added_to(tree, copy, given.__contains__)

    def _trial(self, experiment: Experiment, seed: int) -> Trial:
        environment = self.environment_for(experiment)
        code, installed, resources = self.code, self._installed[environment], experiment.resources
        root, trees = code.project.root, code.trees
        words = without_extra_requirements(experiment.command)
        setup = Setup(
            command=tuple(_filled(word, experiment, seed) for word in words),
            cwd=absolute(experiment.cwd, root),
            python=installed.shown,
            machine=Machine(cpu_affinity=resources.cpus),
            packages=installed.packages,
            installations=installed.installations,
            sources=tuple(code.sources.values()),
            manifests={path: tree.manifest for path, tree in trees.items()},
            output_folders=tuple(f"{p}/{name}" for p, t in trees.items() for name in t.folders),
            time=time.time(),
            variables=dict(self._inherited),
            seeds={"hash": Seed(seed, drawn=False)},
            scrape=experiment.scrape,
        )
        shared = (path for name in experiment.data for path in self._data.declared(name).paths)
        inputs = {path: path for path in shared if relative(path, root) not in trees[root].manifest}
        inputs.update(
            (f"{p}/{n}", place) for p, t in trees.items() for n, place in t.linked.items()
        )
        return Trial(
            setup,
            objects=(code.project.store.objects.path,),
            store=code.project.store.path,
            variables={**_RENDEZVOUS, **self._own_variables(experiment, seed)},
            inputs=inputs,
            prepared_files=self._prepared_files,
            seed=seed,
            python=installed.python,
            writable=environment.writable,
            allow_network=experiment.allow_network,
            hidden_variables=self._hidden,
            resources=resources._replace(gpus_shown=resources.gpus),
        )


def _filled(text: str, experiment: Experiment, seed: int) -> str:
    values = {"seed": seed, "cpus": experiment.resources.cpus, "gpus": experiment.resources.gpus}
    for name, value in values.items():
        text = text.replace(f"{{{name}}}", str(value))
    return text
