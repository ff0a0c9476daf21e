"""Notes the seeds that a program gives, and stands in for the system where it gives none.

A program has one random number on record, its `Entropy`. Each seed that it asks the system for is
a hash of that number, the worker, the place in the code, and how often that place has asked. So a
generator for each sample adds nothing to the record, and one more elsewhere shifts no other.

`os.urandom` itself is left alone, and with it `secrets`, `SystemRandom` and `uuid4`.
"""

import _thread
import contextlib
import hashlib
import itertools
import operator
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any

from ...model.chance import IN_A_JOB, Entropy, GivenSeed, SystemSeed
from ...model.setup import REDACTED, Program
from ...redaction.redactor import Redactor
from ..core.patching import call_before, namespace_of, patch_function, replace_everywhere, wraps
from ..files.callers import Caller
from ..session.session import Session
from .dispatcher import Dispatcher, stack_frames

#: They make a generator only to give it the state of another.
_COPYING = frozenset({"copy", "pickle", "numpy.random._pickle", "multiprocessing.queues"})
#: Enough for samerun's own, between a generator's constructor and the hook.
_NEAR_FRAMES = 8
#: The key of samerun's part in what `multiprocessing` sends to a worker that it spawns.
_FOR_THE_WORKER = "samerun_seeds"

#: Is given a function's local variables, and says whether the seed that it gives is by chance.
IsByChance = Callable[[Mapping[str, Any]], bool]


def derived_seed(text: str, bits: int) -> int:
    digest = hashlib.shake_256(os.fsencode(text)).digest(bits // 8 + 1)
    return int.from_bytes(digest, "little") % (1 << bits)


def is_dataloader_worker() -> bool:
    loading = sys.modules.get("torch.utils.data")
    info_of = namespace_of(loading).get("get_worker_info") if loading else None
    return bool(info_of and info_of() is not None)


class _Sequence:
    """The seeds of one process. `worker` tells it from the others of its program."""

    def __init__(self, program: str, by_site: Mapping[str, str], worker: str = "") -> None:
        self.program, self.by_site, self.worker = program, by_site, worker
        self.pid = os.getpid()
        self.main_thread = _thread.get_ident()
        self._counts: dict[str, Iterator[int]] = {}

    @property
    def is_a_loaders_first_worker(self) -> bool:
        """Of those that one line starts. Unlike a pool's worker, it always gets the same work."""
        return self.worker.endswith(" 0") and is_dataloader_worker()

    def entropy_at(self, site: str) -> str:
        return self.by_site.get(site, self.program)

    def next_name(self, site: str, job: str) -> str:
        """A name that no other call gives, in any thread, worker or job of the program."""
        site = job + site
        return f"{self.worker}/{site} {next(self._counts.setdefault(site, itertools.count()))}"

    def next_seed(self, site: str, bits: int, job: str) -> int:
        return derived_seed(self.entropy_at(site) + self.next_name(site, job), bits)


class SeedHooks:
    """`on_new_worker` is called in a spawned worker once it can draw."""

    def __init__(self, dispatcher: Dispatcher, on_new_worker: Callable[[], None]) -> None:
        self._dispatcher, self._on_new_worker = dispatcher, on_new_worker
        self._sequence: _Sequence | None = None
        #: The arguments of `begin`. A worker has none.
        self._begun: tuple[Session, bool] | None = None
        self._sites: dict[tuple[object, ...], str] = {}
        self._lines_alike = Counter[str]()
        self._noted: set[tuple[str, int]] = set()
        self._seeding_lines: set[tuple[str, int, str]] = set()
        #: What the latest request for a seed put on record, if anything, and who made it.
        self._latest: tuple[Caller, SystemSeed] | None = None
        #: By the thread that is forking, the name of its child.
        self._forking: dict[int, str | None] = {}
        #: In a child, the id of the frame that called `fork`, and the instruction that did.
        self._fork_call: tuple[int, int] | None = None
        self._self_seeding: dict[CodeType, tuple[str, IsByChance]] = {}

    def install(self) -> None:
        os.register_at_fork(before=self._before_fork, after_in_child=self._after_fork)
        self._dispatcher.patch_on_import(
            {
                "random": self._patch_random,
                "numpy.random": self._patch_numpy,
                "torch": self._patch_torch,
                "multiprocessing.spawn": self._patch_spawn,
            }
        )

    def begin(
        self, session: Session, recorded: Program | None, seed: str | None, *, midway: bool
    ) -> None:
        """Take the entropy of the `recorded` program, or derive it from a `seed`, or draw it."""
        if session.role != "process" or self._begun == (session, midway):
            return
        value = f"{derived_seed(f'{seed} {midway}', 128):032x}" if seed else os.urandom(16).hex()
        entropy, by_site = Entropy(value, midway), {}
        if recorded and recorded.entropy and recorded.entropy.midway == midway:
            entropy = recorded.entropy
            by_site = {seed.site: seed.entropy for seed in recorded.system_seeds}
        self._begun, self._sequence = (session, midway), _Sequence(entropy.value, by_site)
        for known in (self._sites, self._lines_alike, self._noted, self._seeding_lines):
            known.clear()
        session.writer.add(entropy)

    def draw_unnamed(self, purpose: str, bits: int) -> int | None:
        """A seed that no line asked for. None if it must be left to the system."""
        sequence = self._own_sequence()
        return sequence.next_seed(purpose, bits, self._job) if sequence else None

    def count_as_unseeded(
        self, library: str, function: Callable[..., Any], is_by_chance: IsByChance
    ) -> None:
        """For a function that makes a `Random` from the clock, and shows that seed to nobody."""
        self._self_seeding[function.__code__] = library, is_by_chance

    def _library_seeding_itself(self, constructor: CodeType) -> str | None:
        """It goes by the function that has called the `constructor`."""
        frames = itertools.islice(stack_frames(), _NEAR_FRAMES)
        maker = next((frame.f_back for frame in frames if frame.f_code is constructor), None)
        if maker is None or maker.f_code not in self._self_seeding:
            return None
        library, is_by_chance = self._self_seeding[maker.f_code]
        return library if is_by_chance(maker.f_locals) else None

    def note_given(self, call: str, seed: object) -> None:
        """Other threads, and most workers, seed by the task that fell to them, and are left out."""
        sequence = self._sequence
        if seed is None or sequence is None or _thread.get_ident() != sequence.main_thread:
            return
        if sequence.worker and not sequence.is_a_loaders_first_worker:
            return
        caller = self._caller()
        if (
            not caller
            or not caller.file
            or (caller.file, caller.line, self._job) in self._seeding_lines
        ):
            return
        if call == "random.Random" and caller.package:  # For names and ids, often from a clock.
            return
        self._seeding_lines.add((caller.file, caller.line, self._job))
        given = GivenSeed(self._site(call, caller), caller.location, call, "")
        if sequence.worker:
            given = given._replace(site=f"{sequence.worker} {given.site}", program=sequence.program)
        self._dispatcher.dispatch(_write_given, given, seed)

    def _draw(self, library: str, bits: int, package: str | None = None) -> int | None:
        """`package` is the one that asks, if that is known better than the stack tells it."""
        sequence, caller, self._latest = self._own_sequence(), self._caller(), None
        if sequence is None or caller is None or caller.module == "tempfile":
            return None
        if not caller.file or caller.module in _COPYING:
            return sequence.next_seed(f"{library} {caller.module}", bits, self._job)
        if self._is_for_a_packages_fork_handler():
            return sequence.next_seed(f"{library} at fork", bits, self._job)
        site = self._site(library, caller)
        if (site, caller.line) not in self._noted:
            self._noted.add((site, caller.line))
            seed = SystemSeed(
                site=site,
                location=caller.location,
                library=library,
                program=sequence.program,
                entropy=sequence.entropy_at(site),
                package=package or caller.package,
            )
            self._dispatcher.dispatch(self._write_system_seed, caller, seed)
        return sequence.next_seed(site, bits, self._job)

    def _is_for_a_packages_fork_handler(self) -> bool:
        """W&B seeds its generator of ids in each child. The line that forks is not to blame."""
        if self._fork_call is None or (session := self._dispatcher.session) is None:
            return False
        for frame in stack_frames():
            if (id(frame), frame.f_lasti) == self._fork_call:
                return True
            if session.router.callers.owner_of(frame.f_code.co_filename)[0] == "user":
                break
        return False

    def _write_system_seed(self, session: Session, caller: Caller, seed: SystemSeed) -> None:
        """Each epoch may have new workers, of which one is enough."""
        session = session.enclosing or session
        task = f"seed {seed.program} {seed.site} {seed.location}"
        if session.role == "process" or session.writer.claim_task(task):
            session.writer.add(seed)
            self._latest = caller, seed

    @property
    def _job(self) -> str:
        """A job within the script counts its own seeds, so that it can be repeated alone."""
        job = self._dispatcher.job
        return job.key if job else ""

    def _own_sequence(self) -> _Sequence | None:
        """A child that native code forked has its parent's, and must not repeat it."""
        sequence = self._sequence
        return sequence if sequence and sequence.pid == os.getpid() else None

    def _caller(self) -> Caller | None:
        try:
            session = self._dispatcher.session
            return session.router.callers.find() if session else None
        except Exception as error:
            self._dispatcher.hook_failed("random generators", error)
            return None

    def _site(self, purpose: str, caller: Caller) -> str:
        """Lines of one function that do the same are numbered in the order of their first use.

        Within jobs they are not, since that order would depend on the earlier jobs.
        """
        key = purpose, caller.file, caller.line, caller.package
        if self._job or (site := self._sites.get(key)) is None:
            parts = caller.lasting_file, caller.function, caller.package, purpose
            name = " ".join(filter(None, parts))
            if self._job:
                return name + IN_A_JOB
            self._lines_alike[name] += 1
            site = self._sites[key] = f"{name} {self._lines_alike[name]}"
        return site

    def _name_worker(self) -> str | None:
        sequence, caller = self._own_sequence(), self._caller()
        if sequence is None or caller is None:
            return None
        return sequence.next_name(self._site("worker", caller), self._job)

    def _before_fork(self) -> None:
        self._forking[_thread.get_ident()] = self._name_worker()

    def _after_fork(self) -> None:
        parent, worker = self._sequence, self._forking.pop(_thread.get_ident(), None)
        self._sequence = self._begun = None
        self._seeding_lines.clear()
        forking = sys._getframe().f_back
        self._fork_call = (id(forking), forking.f_lasti) if forking else None
        if parent and worker:
            self._sequence = _Sequence(parent.program, parent.by_site, worker)

    def _patch_spawn(self, spawn: ModuleType) -> None:
        original = spawn.get_preparation_data

        @wraps(original)
        def get_preparation_data(*arguments: Any, **options: Any) -> Any:
            data = original(*arguments, **options)
            if (worker := self._name_worker()) and (own := self._sequence):
                data[_FOR_THE_WORKER] = own.program, own.by_site, worker
            return data

        def inherit(data: Mapping[str, Any]) -> None:
            if _FOR_THE_WORKER in data:
                self._sequence = _Sequence(*data[_FOR_THE_WORKER])
                self._on_new_worker()

        vars(spawn).update(
            get_preparation_data=get_preparation_data, prepare=call_before(spawn.prepare, inherit)
        )

    def _patch_random(self, random: ModuleType) -> None:
        if not hasattr(random, "_inst"):  # It is the program's own module of that name.
            return
        original, constructor = random.Random.seed, random.Random.__init__.__code__

        @wraps(original)
        def seed(generator: Any, /, a: Any = None, *arguments: Any, **options: Any) -> Any:
            if a is None:
                a = self._draw("random", 256)
            elif self._self_seeding and (library := self._library_seeding_itself(constructor)):
                a = self._draw(library, 256, library) or a
            else:
                self.note_given("random.seed" if generator is random._inst else "random.Random", a)
            return original(generator, a, *arguments, **options)

        random.Random.seed = seed
        replace_everywhere(random, "seed", random._inst.seed)

    def _patch_numpy(self, random: ModuleType) -> None:
        """All of NumPy's generators get their entropy from one function."""
        from_system = random.bit_generator.randbits

        def randbits(bits: int) -> int:
            seed = self._draw("numpy", bits)
            return from_system(bits) if seed is None else seed

        def index(seed: Any) -> int:
            self._note_legacy_seed(seed)
            return operator.index(seed)

        def before_default_rng(seed: object = None, *_: Any, **__: Any) -> None:
            self.note_given("numpy.random.default_rng", seed)

        random.bit_generator.randbits = randbits
        # `RandomState` is compiled, and this is the one call in which it shows a seed to Python.
        random._mt19937.operator = SimpleNamespace(**{**vars(operator), "index": index})
        patch_function(random, "default_rng", before_default_rng)

    def _note_legacy_seed(self, seed: object) -> None:
        """`RandomState(0)` asks the system for a seed too, and then drops that."""
        latest, self._latest = self._latest, None
        if latest and latest[0] == self._caller():
            replaced = latest[1]._replace(was_replaced=True)
            self._dispatcher.dispatch(lambda one: (one.enclosing or one).writer.add(replaced))
        self.note_given("numpy.random.RandomState", seed)

    def _patch_torch(self, torch: ModuleType) -> None:
        if not hasattr(torch, "default_generator"):
            return
        original, manual_seed = torch.seed, torch.manual_seed

        @wraps(original)
        def seed() -> Any:
            if (drawn := self._draw("torch", 64)) is None:
                return original()
            manual_seed(drawn)
            return drawn

        replace_everywhere(torch, "seed", seed)


def _write_given(session: Session, given: GivenSeed, seed: object) -> None:
    if value := _as_text(seed, session.writer.redactor):
        session.writer.add(given._replace(value=value))


def _as_text(seed: Any, redactor: Redactor) -> str | None:
    """None for an object such as another generator. What could be a key is only hashed."""
    with contextlib.suppress(TypeError):
        seed = operator.index(seed)
    if isinstance(seed, float) or (isinstance(seed, int) and seed.bit_length() <= 64):
        return redactor.text(str(seed))
    if not isinstance(seed, int | str | bytes | bytearray | list | tuple):
        return None
    text = hex(seed) if isinstance(seed, int) else repr(seed)
    if redactor.text(text) != text:
        return REDACTED
    return f"hash {hashlib.sha256(text.encode()).hexdigest()[:8]}"
