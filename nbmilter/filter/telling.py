"""Lessons that clients send to the daemon, as by spamd's TELL."""

import asyncio
from concurrent.futures import ThreadPoolExecutor

from nbmilter.engine import Engine, Lesson, Outcome, Result
from nbmilter.errors import NotMailError
from nbmilter.mailfiles.kind import why_not_mail


class Teller:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._teacher = ThreadPoolExecutor(1)
        self._teaching = asyncio.Lock()
        self._next_batch: tuple[list[Lesson], asyncio.Task[list[Result]]] | None = None

    async def tell(self, raw: bytes, user: str, spam: bool | None) -> bool:
        """Learn a message, or with `spam=None` forget it. Return whether anything changed."""
        if reason := why_not_mail(raw):
            raise NotMailError(reason)
        if spam is None:
            return bool(
                await asyncio.wrap_future(self._teacher.submit(self._engine.forget, [raw], user=user))
            )
        # Lessons that arrive while the teacher is busy share its next transaction.
        if self._next_batch is None:
            lessons: list[Lesson] = []
            self._next_batch = lessons, asyncio.create_task(self._teach(lessons))
        lessons, taught = self._next_batch
        place = len(lessons)
        lessons.append(Lesson(raw, spam, user))
        return (await asyncio.shield(taught))[place].outcome in (Outcome.LEARNT, Outcome.RELABELLED)

    async def _teach(self, lessons: list[Lesson]) -> list[Result]:
        async with self._teaching:
            self._next_batch = None
            return await asyncio.wrap_future(self._teacher.submit(self._engine.learn_all, lessons))
