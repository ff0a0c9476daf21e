"""The words before a printed name, which tell `D loss` from `G loss`, and a test from training."""

import functools
import re
from collections.abc import Mapping, Sequence, Sized

_SPLITS = "train(?:ing)?|val(?:i|id|idation)?|test|eval|dev"
#: After a number, `min` is a unit.
_EXTREMES = r"best|lowest|highest|max(?:imum)?|minimum|(?<!\d[ ])min"
#: These are always part of the name that follows them.
QUALIFIERS = rf"{_SPLITS}|avg|average|mean|final|total|{_EXTREMES}"
_SPLIT = re.compile(rf"(?ai)\b(?:{_SPLITS}|testing|validating|evaluat(?:ion|ing))(?![\w/]|\.\w)")
_HAS_A_SPLIT = re.compile(rf"(?ai)(?<![a-z])(?:{_SPLITS})(?![a-z])")
_HELD_OUT_HINT = re.compile("val|test|dev")
_LAST_WORD = re.compile(r"(?ai)(?<![\w./])[a-z]\w{0,30}(?= $)")
#: As in `new best smoothed F1`.
_EXTREME = re.compile(rf"(?ai)(?<![\w/.-])({_EXTREMES})\.?(?: [a-z]+){{0,4}} $")
_DIGIT = re.compile("[0-9]")
_NOWHERE = slice(0, 0)

#: Where a line has the last split up to a name, the word right before the name, and the name.
Place = tuple[slice, slice, slice]


def places_of(line: str, pairs: Sequence[re.Match[str]]) -> list[Place]:
    """The place of each match's group `name`."""
    places, split, start = [], _NOWHERE, 0
    for pair in pairs:
        for found in _SPLIT.finditer(line, start, pair.end()):
            split = slice(*found.span())
        word = _LAST_WORD.search(line, start, pair.start())
        places.append((split, slice(*word.span()) if word else _NOWHERE, slice(*pair.span("name"))))
        start = pair.end()
    return places


def held_out_splits(line: str, pairs: Sequence[re.Match[str]]) -> list[str]:
    """For each name, the word such as `Test` that it stands under and lacks, or nothing."""
    if not _HELD_OUT_HINT.search(line.lower()):  # As on most lines of a log.
        return [""] * len(pairs)
    places = places_of(line, pairs)
    names = [_DIGIT.sub("1", line[at].lower()) for _, _, at in places]
    splits = [line[split].lower() for split, _, _ in places]
    return [
        ""
        if split.startswith("train") or _HAS_A_SPLIT.search(name) or f"{split} {name}" in names
        else split
        for split, name in zip(splits, names, strict=True)
    ]


def extreme_before(line: str, pair: re.Match[str]) -> str:
    """The word which says that a number is the best so far, and no point of its metric's curve."""
    found = _EXTREME.search(line, max(pair.start() - 80, 0), pair.start())
    return found[1].lower() if found and "best" not in pair["name"].lower() else ""


def is_used_elsewhere(
    metric: str, split: str, series: Mapping[str, Sized], context: dict[str, str]
) -> bool:
    """Whether a metric has points from other lines than this split's. If not, it is to get one."""
    key, points = f"last point of {metric}", len(series.get(metric, ()))
    if points and context.get(key) != f"{split} {points}":
        return True
    context[key] = f"{split} {points + 1}"
    return False


def qualified_names(line: str, places: Sequence[Place]) -> dict[int, str]:
    """By where each name starts, the name with the words that tell it from its repeats."""
    names = _told_apart(tuple((line[split], line[word], line[at]) for split, word, at in places))
    return {at.start: name for (_, _, at), name in zip(places, names, strict=True)}


@functools.lru_cache(maxsize=256)
def _told_apart(printed: tuple[tuple[str, str, str], ...]) -> list[str]:
    """Repeats with the same words before them are points of one curve, and keep their name."""
    names = [name for _, _, name in printed]
    repeats: dict[str, list[int]] = {}
    for index, name in enumerate(names):
        repeats.setdefault(name.lower(), []).append(index)
    for indexes in repeats.values():
        splits, words, own = zip(*(printed[index] for index in indexes), strict=True)
        telling = [column for column in (splits, words) if len(set(column)) > 1]
        longer = [" ".join(filter(None, parts)) for parts in zip(*telling, own, strict=True)]
        # In `loss 2 val loss 3 loss 1`, the last is no second `val loss`.
        if not any(
            new != old and new.lower() in repeats for new, old in zip(longer, own, strict=True)
        ):
            for index, name in zip(indexes, longer, strict=True):
                names[index] = name
    return names
