"""A run's pictures on their way to an answer, with an error in the place of each bad one."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from tpt_fast.errors import ImageError
from tpt_fast.vision.pictures import Pictures

type Size = tuple[int, int]


class Batch(NamedTuple):
    """One region of some of the inputs."""

    pictures: Pictures
    """Those that could be read."""
    outcomes: Sequence[Size | ImageError]
    """One for each input."""

    @property
    def sizes(self) -> list[Size]:
        return [each for each in self.outcomes if not isinstance(each, ImageError)]


def in_place[Result](outcomes: Iterable[object], results: Iterable[Result]) -> Iterator[Result | ImageError]:
    """The errors among `outcomes`, and the next of `results` for each of the others."""
    remaining = iter(results)
    return (each if isinstance(each, ImageError) else next(remaining) for each in outcomes)


def until_an_error(batches: Iterable[Batch]) -> Iterator[Batch]:
    """It is the last outcome. A stream must not remember pictures whose answers will never be given."""
    for batch in batches:
        for place, outcome in enumerate(batch.outcomes):
            if isinstance(outcome, ImageError):
                yield Batch(batch.pictures.subset(range(place)), batch.outcomes[: place + 1])
                return
        yield batch
