"""What to write so that a source of chance is gone, in the script's own terms where it can be."""

import ast
from collections.abc import Iterator

from ...model.chance import SystemSeed
from ...model.paths import is_within, relative
from ...model.setup import Setup
from ..sorted_listings import ANY_LISTING
from ..syntax import calls_at, name_called, parsed_file
from ..used_code import UsedCode

_SEEDING = {
    "torch": "torch.manual_seed(0)",
    "cuda": "torch.manual_seed(0)",
    "numpy": "np.random.seed(0)",
    "random": "random.seed(0)",
}
_TAKE_A_SEED = frozenset(
    {"default_rng", "RandomState", "Random", "SeedSequence", "seed", "PCG64", "Philox", "MT19937"}
)
_IGNORE_ORDER = frozenset({"sorted", "len", "sum", "min", "max", "any", "all", "set", "frozenset"})
_SET_THE_HASH_SEED = "run the command with PYTHONHASHSEED=0"


def line_at(location: str, code: UsedCode) -> str | None:
    file, _, number = location.rpartition(":")
    texts = code.files_named(file)
    lines = (texts[0] or b"").splitlines()[int(number) - 1 :] if len(texts) == 1 else []
    return lines[0].decode("utf-8-sig", "replace").strip() if lines else None


def for_a_generator(name: str) -> str:
    return f"call `{_SEEDING[name]}` at the top of the script"


def for_a_system_seed(seed: SystemSeed, code: UsedCode) -> str:
    if seed.library == "torch":
        return f"call `{_SEEDING['torch']}` in its place"
    if seed.library == "webdataset":
        return "use webdataset's `detshuffle` for `shuffle`, and `deterministic=True` to resample"
    for call in _calls_at(seed.location, code):
        if name_called(call) in _TAKE_A_SEED and not seed.package:
            return f"write `{ast.unparse(call.func)}(0)`"
    return (
        "pass a seed, as with `seed=0` or `random_state=0`: in this call, or in the one that makes "
        "the object that it uses"
    )


def ignores_order(location: str, code: UsedCode) -> bool:
    """Whether a line seems only to count or sort what it lists."""
    calls = list(_calls_at(location, code))
    wrapped = {call.args[0] for call in calls if call.args and name_called(call) in _IGNORE_ORDER}
    listings = {call for call in calls if name_called(call) in ANY_LISTING}
    return bool(listings) and listings <= wrapped


def for_a_listing(location: str, package: str, code: UsedCode) -> str:
    if package:
        return f"sort the files yourself, and give {package} that list"
    for call in _calls_at(location, code):
        name, text = name_called(call), ast.unparse(call)
        if name == "walk":
            return "begin the loop with `dirs.sort(); files.sort()`, by your names for the two"
        if name == "scandir":
            return f"write `sorted({text}, key=lambda entry: entry.name)`"
        if name in ANY_LISTING:
            return f"write `sorted({text})`"
    return "put `sorted(...)` around the listing"


def for_the_hash_seed(setup: Setup, code: UsedCode) -> tuple[str | None, str]:
    """The likeliest line, by the text of the code that ran, and the fix."""
    found = []
    for path in sorted(path for path in setup.used if path.endswith(".py")):
        for name in (relative(path, s.path) for s in setup.sources if is_within(path, s.path)):
            found += [(rank, name, node) for rank, node in _uses_of_hashes(parsed_file(name, code))]
    if not found:
        return None, _SET_THE_HASH_SEED
    _, name, node = min(found, key=lambda one: (one[0], one[2].lineno))
    is_a_hash = isinstance(node, ast.Call) and name_called(node) == "hash"
    better = "zlib.crc32(text.encode())" if is_a_hash else f"sorted({ast.unparse(node)})"
    return f"{name}:{node.lineno}", f"write `{better}`, or {_SET_THE_HASH_SEED}"


def _uses_of_hashes(tree: ast.AST) -> Iterator[tuple[int, ast.expr]]:
    """A hash, or a set that is iterated at once, ranks 0. A set that is kept for later ranks 1."""
    for parent in ast.walk(tree):
        for node in ast.iter_child_nodes(parent):
            called = name_called(node) if isinstance(node, ast.Call) else None
            is_a_set = isinstance(node, ast.Set | ast.SetComp) or called in ("set", "frozenset")
            if not isinstance(node, ast.expr) or not (is_a_set or called == "hash"):
                continue
            is_iterated = isinstance(parent, ast.For | ast.comprehension | ast.Starred) or (
                isinstance(parent, ast.Call) and name_called(parent) not in _IGNORE_ORDER
            )
            if is_iterated or not is_a_set:
                yield 0, node
            elif isinstance(parent, ast.Assign | ast.AnnAssign | ast.Return | ast.BinOp):
                yield 1, node


def _calls_at(location: str, code: UsedCode) -> Iterator[ast.Call]:
    file, _, number = location.rpartition(":")
    return calls_at(number, parsed_file(file, code))
