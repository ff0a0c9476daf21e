"""Which of this machine's GPUs a Trial gets: the user's own, and never a colleague's."""

import os
from collections.abc import Collection, Mapping, Sequence

from ..model.errors import SamerunError
from ..model.gpus import (
    CUDA,
    ZE_MASK,
    VisibleGpu,
    selecting,
    selects_gpus,
    vendor_of,
    visible_gpus,
)
from ..model.named_tuple import NamedTuple
from ..model.resources import Resources
from ..model.setup import Gpu
from ..probes.host.gpu import gpu_users
from ..text.plural import plural

#: Lower ids belong to services and to root, as whom anybody's container may run.
_FIRST_PERSON = 1000


class Allotment(NamedTuple):
    #: No other Trial may use these.
    reserved: list[VisibleGpu]
    #: The task's variables, with those that show it its GPUs.
    variables: dict[str, str]


class HostGpus:
    """The GPUs that the user has now: those that `variables` select, or else all that are free.

    `users` has the user id of each process on a GPU, and None for one that cannot be looked up.
    """

    def __init__(
        self,
        gpus: Sequence[Gpu],
        variables: Mapping[str, str],
        users: Mapping[Gpu, Collection[int | None]],
    ) -> None:
        self._vendor = vendor_of(gpus)
        self._is_given = selects_gpus(variables, self._vendor)
        self._visible = visible = visible_gpus(gpus, variables)
        self._busy = {one for one in visible if one.gpu and users.get(one.gpu)}
        self._others = [
            one for one in visible if one.gpu and any(map(_is_colleague, users.get(one.gpu, ())))
        ]
        self._own = [one for one in visible if one not in self._others]

    @classmethod
    def now(cls, gpus: Sequence[Gpu]) -> "HostGpus":
        is_given = selects_gpus(os.environ, vendor_of(gpus))
        return cls(gpus, os.environ, {} if is_given else gpu_users(gpus))

    @property
    def count(self) -> int:
        return len(self._own)

    @property
    def default_count(self) -> int:
        """For a command that does not say: the idle ones, or else those that it could share."""
        return len(set(self._own) - self._busy) or self.count or len(self._others)

    def check(self, resources: Resources) -> None:
        """Raises if other people's work is all that keeps a Trial from its GPUs."""
        wanted = len(self._numbers(resources)) or int(resources.gpus_shown is None)
        if self._others and wanted > self.count:
            words = ", ".join(one.word for one in self._others)
            raise SamerunError(
                f"it needs {wanted} {plural(wanted, 'GPU')}, and another user is working on "
                f"{plural(len(self._others), 'GPU')} {words}, which leaves {self.count}; wait, or "
                f"set {ZE_MASK if self._vendor == 'intel' else CUDA} to those that you may use"
            )

    def allot(
        self, resources: Resources, taken: Collection[VisibleGpu], variables: Mapping[str, str]
    ) -> Allotment | None:
        """None if it must wait for some that are `taken`. If there are too few, it gets those."""
        numbers, cards = self._numbers(resources)[: self.count], resources.gpus_seen
        had = {number: cards[number] for number in numbers if number < len(cards)}
        free = [one for one in self._pool(len(numbers), had.values(), cards) if one not in taken]
        if len(free) < len(numbers):
            return None
        reserved = self._placed(numbers, had, free)
        shown = self._shown(reserved, resources)
        if self._visible and not self._is_right_as_it_is(reserved, shown, cards):
            variables = selecting(self._vendor, shown, variables)
        return Allotment(list(reserved.values()), dict(variables))

    def _is_right_as_it_is(
        self, reserved: Mapping[int, VisibleGpu], shown: list[VisibleGpu], cards: Sequence[Gpu]
    ) -> bool:
        """Then no variable is set, which a script that picks its own card might mind."""
        if self._is_given or (cards and [*cards] != [one.gpu for one in self._visible]):
            return False
        is_in_place = all(self._visible[n : n + 1] == [one] for n, one in reserved.items())
        return shown == self._visible or bool(cards and reserved and is_in_place)

    def _numbers(self, resources: Resources) -> tuple[int, ...]:
        """The devices that must be its own. Intel's mask cannot put a card in another's place."""
        is_movable = resources.gpu_numbers and self._vendor != "intel"
        return resources.gpu_numbers if is_movable else tuple(range(resources.gpus))

    def _placed(
        self, numbers: Sequence[int], had: Mapping[int, Gpu], free: list[VisibleGpu]
    ) -> dict[int, VisibleGpu]:
        """`cuda:1` is to be the card that it was, or else the same model."""
        same = {n: one for n, card in had.items() for one in free if card.uuid and one.gpu == card}
        free = [one for one in free if one not in same.values()]
        for number in (number for number in numbers if number not in same):
            alike = (one for one in free if number in had and _is_model_of(one, [had[number]]))
            same[number] = next(alike, free[0])
            free.remove(same[number])
        return dict(sorted(same.items()))

    def _shown(self, reserved: Mapping[int, VisibleGpu], resources: Resources) -> list[VisibleGpu]:
        """Scripts count the GPUs, so it sees those too that its run left idle. A colleague's is
        among them only where `cuda:3` would otherwise not exist."""
        spare = [g for g in self._preferring(resources.gpus_seen) if g not in reserved.values()]
        gaps = max(reserved, default=-1) + 1 - len(reserved)
        spare += self._others[: max(gaps - len(spare), 0)]
        if self._vendor == "intel" and reserved:  # An earlier one would become device 0.
            last = max(map(self._visible.index, reserved.values()))
            spare = [one for one in spare if self._visible.index(one) > last]
        shown = sorted(spare, key=self._visible.index) if gaps else spare
        for number, one in reserved.items():
            shown.insert(number, one)
        most = resources.gpus_shown
        return shown if most is None else shown[: max(most, resources.gpus)]

    def _preferring(self, cards: Sequence[Gpu]) -> list[VisibleGpu]:
        """The run's own cards come first, in its order, unless the user has said which to use."""
        places = {} if self._is_given else {gpu: place for place, gpu in enumerate(cards)}
        return sorted(self._own, key=lambda one: places.get(one.gpu or Gpu(""), len(cards)))

    def _pool(self, needed: int, models: Collection[Gpu], cards: Sequence[Gpu]) -> list[VisibleGpu]:
        """Another model, a card that the run did not have, or a busy one, only for lack of more."""

        def drawbacks(one: VisibleGpu) -> tuple[bool, bool, bool]:
            is_strange = not self._is_given and one.gpu not in cards
            return not _is_model_of(one, models), is_strange, one in self._busy

        ranked = sorted(self._preferring(cards), key=drawbacks)
        return [one for one in ranked if needed and drawbacks(one) <= drawbacks(ranked[needed - 1])]


def _is_colleague(user: int | None) -> bool:
    return user is not None and user >= _FIRST_PERSON and user != os.getuid()


def _is_model_of(one: VisibleGpu, cards: Collection[Gpu]) -> bool:
    return one.gpu is not None and any(card.name == one.gpu.name for card in cards)
