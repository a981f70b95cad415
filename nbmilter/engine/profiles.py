"""What a recipient brings to a verdict: who they are, their rules, and their own layer."""

import threading
from dataclasses import dataclass

from nbmilter.bayes.personal import Correction, Layer, OriginKeys
from nbmilter.config.filtering import Rules
from nbmilter.engine.reading import Reading
from nbmilter.store import Store
from nbmilter.store.lessons.ledger import Head
from nbmilter.users.addresses import Users
from nbmilter.users.rules import Policy, is_listed

_CORRECTIONS = 300  # the newest that make up a layer: 40 KB at most
_CACHED_LAYERS = 20_000
_MOST_CHANGES = 2000  # beyond this, dropping every layer is quicker than finding whose have changed
_NO_LAYER = Layer()


@dataclass(frozen=True, slots=True)
class Profile:
    user: str  # "" for the site, and for a recipient that stands for several mailboxes
    rules: Rules
    layer: Layer
    allowed: bool  # the message's sender is on the allow list, and proven

    def wants(self, reading: Reading) -> bool:
        """Whether the user has asked for this sender's mail, by the allow list or by a rescue."""
        keys = reading.origin_keys
        return self.allowed or not self.layer.wanted.isdisjoint((keys.route, keys.verified))


class Profiles:
    def __init__(self, store: Store, users: Users, policy: Policy) -> None:
        self._store = store
        self._users = users
        self._policy = policy
        self._layers: dict[str, Layer] = {}
        self._position = 0
        self._lock = threading.Lock()  # a layer read before a change must not be cached after it

    def at_hand(self, address: str, reading: Reading) -> Profile | None:
        """Return the profile if that takes no I/O."""
        user = self._users.known(address) if address else ""
        layer = self._layers.get(user) if user else _NO_LAYER
        if user is None or layer is None:
            return None
        rules = self._rules(user, address)
        allowed = _on_allow_list(reading, rules)
        return Profile(user, rules, layer, allowed) if not allowed or reading.origin.verified else None

    def look_up(self, address: str, reading: Reading) -> Profile:
        user = self._users.owner(address) if address else ""
        rules = self._rules(user, address)
        allowed = _on_allow_list(reading, rules) and self._proven(reading)
        return Profile(user, rules, self.layer(user), allowed)

    def fallback(self, address: str) -> Profile:
        """Return what can be said while the database is away."""
        user = self._users.known(address)
        rules = self._rules(user, address)
        user = address.lower() if user is None else user
        return Profile(user, rules, self._layers.get(user, _NO_LAYER), False)

    def _rules(self, user: str | None, address: str) -> Rules:
        """An alias may have rules of its own, which no tag gets round."""
        return self._policy.rules(user or "", self._users.itself(address))

    def layer(self, user: str) -> Layer:
        layer = self._layers.get(user) if user else _NO_LAYER
        if layer is None:
            with self._lock:
                if len(self._layers) >= _CACHED_LAYERS:
                    del self._layers[next(iter(self._layers))]
                layer = self._layers[user] = self._load(user)
        return layer

    def follow(self, head: Head) -> None:
        """Drop the layers of users whose lessons have changed."""
        with self._lock:
            if self._layers and head.position != self._position:
                changes = self._store.ledger.changes(self._position, _MOST_CHANGES)
                if len(changes) == _MOST_CHANGES or not head.horizon <= self._position <= head.position:
                    self._layers.clear()
                for row in changes:
                    self._layers.pop(row.owner, None)
            self._position = head.position

    def _load(self, user: str) -> Layer:
        corrections = [
            Correction(bool(spam), at, score_before, OriginKeys(*origin_keys), sketch)
            for spam, at, score_before, *origin_keys, sketch in self._store.sender_history.corrections(
                user, _CORRECTIONS
            )
        ]
        junked = any(correction.spam for correction in corrections)
        return Layer.of(corrections, self._store.sender_history.kept(user) if junked else {}) or _NO_LAYER

    def _proven(self, reading: Reading) -> bool:
        route = reading.origin_keys.route
        return reading.origin.verified or (
            route is not None and self._store.sender_history.has_sent_ham(route)
        )


def _on_allow_list(reading: Reading, rules: Rules) -> bool:
    return bool(rules.allow) and is_listed(reading.origin.sender, rules.allow)
