"""What every recording offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from fbocc_core.frame import Frame


class Source(ABC):
    @property
    @abstractmethod
    def sequences(self) -> list[str]:
        """The names of its unbroken drives."""

    @abstractmethod
    def frame_names(self, sequence: str) -> list[str]:
        """The names of the frames that `frames` yields, in order."""

    @abstractmethod
    def frames(self, sequence: str, start: int = 0) -> Iterator[Frame]:
        """Stream a sequence from its frame number `start`, without reading all that comes before."""

    def frame_count(self) -> int:
        """For progress bars, so an estimate will do."""
        return sum(len(self.frame_names(sequence)) for sequence in self.sequences)

    def __iter__(self) -> Iterator[Frame]:
        for sequence in self.sequences:
            yield from self.frames(sequence)
