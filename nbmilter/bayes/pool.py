"""The newest lessons of each class: what is rehearsed, and what the threshold is measured on."""

from bisect import insort
from collections import Counter, deque
from collections.abc import Iterable, Iterator
from functools import cached_property
from heapq import nlargest
from itertools import chain
from typing import NamedTuple

POOL_SIZE = 1000
# A server is another site's if it received this many times more of the spam than of the good mail. That
# matters only while less than one in this many spam is our own.
_FOREIGN = 10
_SCARCE = 0.1  # of the newest lessons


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
    def __init__(
        self, examples: Iterable[Example] = (), ham_servers: Counter[int | None] | None = None
    ) -> None:
        """`ham_servers` counts where the site's good mail has come, also that which has left the pool."""
        self.by_class: tuple[deque[Example], deque[Example]] = deque(), deque()  # ham, spam; oldest first
        self.ham_servers: Counter[int | None] = Counter()
        self._keys: tuple[Counter[int | None], ...] = Counter(), Counter()  # ham's senders, spam's servers
        for example in examples:
            self.add(example)
        self.ham_servers = ham_servers or self.ham_servers

    def __iter__(self) -> Iterator[Example]:
        return chain(*self.by_class)

    def add(self, example: Example) -> Example | None:
        """Return the lesson that has to make room, if one does."""
        examples, keys = self.by_class[example.spam], self._keys[example.spam]
        insort(examples, example)  # every process must drop the same one
        keys[example.server if example.spam else example.sender] += 1
        if not example.spam:
            self.ham_servers[example.server] += 1
        vars(self).pop("own_spam", None)
        if len(examples) <= POOL_SIZE:
            return None
        left = examples.popleft()
        keys[key := left.server if left.spam else left.sender] -= 1
        if not keys[key]:
            del keys[key]
        return left

    def lacks_spam(self) -> bool:
        """Whether hardly any has been taught lately, so that new good mail has had nothing set against it."""
        newest = nlargest(POOL_SIZE // 4, self)
        return sum(example.spam for example in newest) < _SCARCE * len(newest)

    def is_good_sender(self, sender: int | None, *, counting: int = 0) -> bool:
        """Good senders write again, and spam's seldom do. `counting` is of ham not in the pool yet."""
        return sender is not None and self._keys[False][sender] + counting > 1

    def route_weight(self, example: Example) -> float:
        """Against another server's spam, all that the route would teach is which server is ours."""
        weight = min(_FOREIGN * self.own_spam / max(len(self.by_class[True]), 1), 1.0)
        return 0.0 if weight < 1 and example.spam and not self._is_ours(example.server) else weight

    @cached_property
    def own_spam(self) -> int:
        return sum(count for server, count in self._keys[True].items() if self._is_ours(server))

    def _is_ours(self, server: int | None) -> bool:
        ham, spam = self.ham_servers.total(), len(self.by_class[True])
        if server is None:
            return True
        possible = self.ham_servers[server] + self.ham_servers[None]
        return bool(ham) and self._keys[True][server] * ham <= _FOREIGN * possible * spam
