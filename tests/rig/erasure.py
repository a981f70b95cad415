"""A site in which all that is kept about a user bears their mark, so that any trace of it can be found."""

import random

from nbmilter.engine import Engine, Lesson
from nbmilter.store.sync import Progress
from tests.rig.mail import ham, spam
from tests.rig.records import hold, logged

_LESSONS = 8  # for each user on average; unlearning them takes most of the time


def mark(number: int) -> str:
    return f"zq{number:04}qz"


def address(number: int) -> str:
    return f"{mark(number)}@example.test"


def fill(data_dir, users: int, each: int) -> dict[int, list[bytes]]:
    """Mix the users' records, as mail does. Return each one's marks, and pieces of their packed extracts."""
    chance = random.Random(users)
    turns = [(user, f"{mark(user)} " * chance.randrange(1, 12)) for user in range(users) for _ in range(each)]
    chance.shuffle(turns)
    with Engine.open(data_dir) as engine:
        store = engine.store
        engine.learn_all(
            Lesson((spam if n % 2 else ham)(n, to=address(user), subject=text), bool(n % 3), address(user))
            for n, (user, text) in enumerate(turns[: users * _LESSONS])
        )
        store.verdicts.add([logged(n, address(user), subject=text) for n, (user, text) in enumerate(turns)])
        with store.database.transaction():
            for user, text in turns:
                hold(store.quarantine, text.encode() * chance.randrange(60), [address(user)], subject=text)
                store.sync.save(Progress(address(user), address(user)))
        traces = {user: [mark(user).encode()] for user in range(users)}
        sql = "SELECT owner, packed FROM extracts JOIN lessons ON id = lesson"
        for owner, packed in store.database.query(sql):
            traces[int(owner[2:6])].append(packed)
    return traces


def files_with(data_dir, traces: list[bytes]) -> list[str]:
    """Call this in a process that does not have the database open, whose locks it would drop."""
    contents = {path.name: path.read_bytes().rstrip(b"\0") for path in data_dir.rglob("*") if path.is_file()}
    return [name for name, content in contents.items() if any(trace in content for trace in traces)]
