"""Puts lessons into the ledger, and takes them out again."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from nbmilter.bayes.pool import POOL_SIZE
from nbmilter.engine.learning.coach import Coach
from nbmilter.engine.learning.lesson import Outcome, PreparedLesson, Result, Source, rank_of, weigh_against
from nbmilter.engine.learning.revision import Revision
from nbmilter.engine.learning.trust import Trust, is_surprising
from nbmilter.store.lessons.ledger import Credence, Ledger, LessonRow, Standing
from nbmilter.store.lessons.sender_history import SenderHistory
from nbmilter.store.selection import Selection

_SMALL_SHARE = 0.02  # forgetting no more of the steps than this leaves the other lessons' weights as they are
_YOUNG = 4 * POOL_SIZE  # lessons; so few are quickly taught again


class Teacher:
    def __init__(
        self, ledger: Ledger, history: SenderHistory, coach: Coach, clock: Callable[[], float]
    ) -> None:
        self._ledger = ledger
        self._history = history
        self._coach = coach
        self._clock = clock

    def teach(self, batch: Sequence[PreparedLesson], first: int, *, more: bool) -> list[Result]:
        """Teach the batch in one transaction. It is part of a bulk from lesson `first`, and `more` follow."""
        with self._coach.revising() as revision:
            earlier = defaultdict(list)
            for row in self._ledger.about([lesson.identity for lesson in batch]):
                earlier[row.message].append(row)
            trust, results = Trust(self._history, revision), []
            for lesson in batch:
                results.append(self._teach(revision, lesson, earlier[lesson.identity], trust))
            ends = not (more and revision.head.calibration.trained)
            if ends and self._coach.conclude(revision, first):
                self._reconsider(revision, trust)
        return results

    def forget(self, selection: Selection, messages: list[str] | None = None) -> list[LessonRow]:
        """Take out what the lessons put in, bring back what they displaced, and erase their extracts.

        Later lessons were weighed against them, often to make up for them. If much goes, what is left
        would be out of balance, so it is weighed again.
        """
        ledger, coach = self._ledger, self._coach
        with coach.revising() as revision:
            lessons = ledger.select(selection, messages)
            replaced = ledger.select(selection, messages, Standing.REPLACED)
            revision.set_standing(replaced, Standing.FORGOTTEN)
            if not lessons:
                if replaced:
                    revision.checkpoint()
                return []
            going = ledger.steps_of([lesson.id for lesson in lessons])
            much = len(going) > _SMALL_SHARE * ledger.count_steps()
            reteach = much and ledger.count_steps(start=going[0].position) > len(going)
            revision.set_standing(lessons, Standing.FORGOTTEN)
            if reteach := self._bring_back(revision, lessons) or reteach:
                coach.reteach(revision)
            else:
                coach.load()
                coach.measure(revision)
            revision.checkpoint(reload=reteach)
        return lessons

    def _reconsider(self, revision: Revision, trust: Trust) -> None:
        """A young site had no evidence against its first lessons. Judge a careless user's by the others'."""
        ledger, coach, head = self._ledger, self._coach, revision.head
        if head.ham + head.spam > _YOUNG:
            return
        if not (rows := trust.taken_on_faith(ledger.pool(True, POOL_SIZE), coach.pool)):
            return
        ledger.set_credence([row.id for row in rows], Credence.WAITING, head.position)
        coach.reteach(revision)
        scores = [coach.score(revision, row.id) for row in rows]
        for row, raw in zip(rows, scores, strict=True):
            if is_surprising(raw, True, row.sender_mark, head.calibration, coach.pool):
                ledger.mark_surprising(row.id)
            elif raw > 0:
                ledger.set_credence([row.id], Credence.COUNTED, head.position)
                coach.train(revision, row)
        coach.review(revision)
        revision.checkpoint(reload=True)

    def _bring_back(self, revision: Revision, forgotten: Sequence[LessonRow]) -> bool:
        """Revive the lessons that nothing stands against any more. Return whether there were any."""
        others = defaultdict(list)
        for row in sorted(self._ledger.about(list({lesson.message for lesson in forgotten})), reverse=True):
            others[row.message].append(row)
        revived = []
        for lesson in forgotten:
            rows = others.pop(lesson.message, [])
            live = [row for row in rows if row.standing == Standing.LIVE]
            for row in (row for row in rows if row.standing == Standing.REPLACED):
                if weigh_against(live, row.owner, row.spam, Source(row.source)) == (Outcome.LEARNT, []):
                    live.append(row._replace(standing=Standing.LIVE))
                    revived.append(row)
                    # It is of the same message, but another user's copy has that user's address in it.
                    if row.owner == lesson.owner and (packed := self._ledger.extract(lesson.id)):
                        revision.add_extract(row.id, packed)
        revision.set_standing(revived, Standing.LIVE)
        return bool(revived)

    def _teach(
        self, revision: Revision, lesson: PreparedLesson, earlier: list[LessonRow], trust: Trust
    ) -> Result:
        """Teach one lesson, and bring `earlier` up to date for a later one about the same message."""
        owner, spam, calibration, coach = lesson.owner, lesson.spam, revision.head.calibration, self._coach
        outcome, displaced = weigh_against(earlier, owner, spam, lesson.source)
        is_stranger = not coach.pool.is_good_sender(lesson.origin_keys.sender, counting=1)
        if lesson.ours or (lesson.source is Source.FILED and is_stranger and outcome is not Outcome.KNOWN):
            outcome, displaced = Outcome.OVERRULED, []
        was_good = spam and any(not row.spam and row.rank for row in displaced)
        if spam and any(not row.spam for row in displaced) and trust.is_discredited(owner):
            was_good, displaced = True, [row for row in displaced if row.spam]  # the site keeps its good mail
        if displaced:
            coach.retire(revision, displaced, Standing.REPLACED)
            earlier[:] = [row for row in earlier if row not in displaced]
        raw = revision.model.raw_score(lesson.features)
        result = Result(outcome, spam, calibration.log_odds(raw), calibration.trained)
        if outcome is Outcome.KNOWN:
            self._regain(revision, max(row for row in earlier if row.owner == owner), lesson)
        if outcome in (Outcome.KNOWN, Outcome.OVERRULED):
            return result

        now, head = self._clock(), revision.head
        head.last_lesson += 1
        surprising = was_good or is_surprising(raw, spam, lesson.origin_keys.sender, calibration, coach.pool)
        row = LessonRow(
            head.last_lesson,
            *(owner, lesson.identity, spam, lesson.source.value, rank_of(lesson.source, owner).value),
            *(now, lesson.received or now, raw, surprising, Credence.WAITING.value),
            *lesson.origin_keys,
            server=lesson.server,
            filtered=lesson.filtered,
            sketch=lesson.sketch,
            standing=Standing.LIVE.value,
            changed=head.position,
        )
        credence, borne_out = trust.judge(row, coach.pool)
        row = row._replace(credence=credence.value)
        revision.add_lesson(row)
        revision.add_extract(row.id, lesson.packed)
        earlier.append(row)
        if row.counts:
            coach.train(revision, row, lesson.features)
        if borne_out := [other for other in borne_out if other.credence == Credence.WAITING]:
            self._ledger.set_credence([other.id for other in borne_out], Credence.BORNE_OUT, head.position)
            for other in borne_out:
                coach.train(revision, other._replace(credence=Credence.BORNE_OUT), cause=row.id)
        return result

    def _regain(self, revision: Revision, row: LessonRow, lesson: PreparedLesson) -> None:
        """Format 1 kept no text of most read mail. While the pool has room, we take it when we can."""
        if row.counts and len(self._coach.pool.by_class[lesson.spam]) < POOL_SIZE:
            revision.flush()
            if not self._ledger.extract(row.id):
                revision.add_extract(row.id, lesson.packed)
                self._ledger.set_credence([row.id], Credence(row.credence), revision.head.position)
                self._coach.train(revision, row)
