"""The newest lessons of each class: what is rehearsed, and what the threshold is measured on."""

from collections import Counter, deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

POOL_SIZE = 1000
_FOREIGN = 10  # a server that received this many times more of the spam than of the good mail is not ours


class Example(NamedTuple):
    """What training needs to know of a lesson."""

    id: int
    spam: bool
    read: bool = False  # it was only read and left where it was
    filtered: bool = False  # it came through our filter
    borne_out: bool = False  # two people gave it its label
    sender: int | None = None
    server: int | None = None  # the one that received it; None for spam that is known to have come to ours


class Pool:
    def __init__(self, examples: Iterable[Example] = ()) -> None:
        self.by_class: tuple[deque[Example], deque[Example]] = deque(), deque()  # ham, spam; oldest first
        self._senders: Counter[int | None] = Counter()  # of ham
        self._servers: tuple[Counter[int | None], Counter[int | None]] = Counter(), Counter()
        for example in examples:
            self.add(example)

    def __iter__(self) -> Iterator[Example]:
        for examples in self.by_class:
            yield from examples

    def add(self, example: Example) -> Example | None:
        """Return the lesson that has to make room, if one does."""
        examples = self.by_class[example.spam]
        examples.append(example)
        self._count(example, 1)
        if len(examples) <= POOL_SIZE:
            return None
        self._count(examples[0], -1)
        return examples.popleft()

    def _count(self, example: Example, change: int) -> None:
        keys = [(self._servers[example.spam], example.server), (self._senders, example.sender)]
        for counter, key in keys[: 1 if example.spam else 2]:
            counter[key] += change
            if not counter[key]:
                del counter[key]

    def is_good_sender(self, sender: int | None, *, counting: int = 0) -> bool:
        """Good senders write again, and spam's seldom do. `counting` is of ham not in the pool yet."""
        return sender is not None and self._senders[sender] + counting > 1

    def is_foreign(self, example: Example) -> bool:
        return example.spam and not self._is_ours(example.server)

    def _is_ours(self, server: int | None) -> bool:
        ham, spam = (
            counts[server] / (len(each) or 1)
            for counts, each in zip(self._servers, self.by_class, strict=True)
        )
        return server is None or spam <= _FOREIGN * ham

    @property
    def own_spam(self) -> int:
        """How much of the spam came to our own server."""
        return sum(count for server, count in self._servers[True].items() if self._is_ours(server))
