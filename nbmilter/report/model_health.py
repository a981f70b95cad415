"""The state of the site's model: what it lacks, and whose lessons are turning it against good mail."""

import shlex
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from nbmilter.bayes.calibration import LEAST_HAM, LEAST_SPAM
from nbmilter.report.rates import percent
from nbmilter.store.lessons.history import History
from nbmilter.store.lessons.ledger import Head
from nbmilter.text import counted, printable

_PERIOD = 30 * 86400  # before the newest lesson
_RUN = 5  # by this many, a teacher's spam that is like good mail must outnumber their other spam in a run
_AT_RISK = 0.1  # of good mail; on a site with this much good mail, so much is no chance
_MATURE = 10 * LEAST_HAM


@dataclass(frozen=True, slots=True)
class Alarm:
    teacher: str | None  # "" is the admin; None if no one person's lessons stand out
    text: str
    command: str  # which undoes those lessons, or else lists the suspects


def what_is_missing(head: Head) -> str:
    """Say what the site needs before it tags anything; "" once it has enough."""
    if head.calibration.trained:
        return ""
    short = {"good mail": LEAST_HAM - head.ham, "spam": LEAST_SPAM - head.spam}
    missing = " and ".join(f"{count} more of {kind}" for kind, count in short.items() if count > 0)
    needs = f"Nothing is tagged yet: it takes {LEAST_HAM} good messages and {LEAST_SPAM} spam"
    return f"{needs}, so {missing}." if missing else f"{needs}, and too few of its lessons can be relied on."


def alarms(head: Head, history: History) -> tuple[Alarm, ...]:
    at_risk = head.calibration.at_risk
    effect = f"{percent(at_risk)} of known good mail now scores as spam does."
    if not head.calibration.trained:
        effect = "Nothing is tagged at present."
    found = []
    for teacher, lessons in groupby(history.doubtful_spam(_PERIOD, _RUN), key=lambda lesson: lesson[0]):
        lead, count, since = _worst_run([lesson[1:] for lesson in lessons])
        if lead >= _RUN:
            start = f"{datetime.fromtimestamp(since):%Y-%m-%d %H:%M:%S}"
            taught = f"{teacher or 'The admin'} has taught {counted(count, 'message')} as spam since {start}"
            text = f"{taught} that are like the site's good mail, so such mail may be tagged. {effect}"
            whose = ["--user", teacher] if teacher else ["--admin"]
            command = shlex.join(["nbmilter", "forget", *whose, "--since", start])
            found.append(Alarm(teacher, printable(f"{text} To undo that:"), printable(command)))
    if not found and at_risk > _AT_RISK and head.ham >= _MATURE:
        text = f"{effect} Good mail may have been taught as spam, or spam as good. To see who taught what:"
        found.append(Alarm(None, text, "nbmilter lessons"))
    return tuple(found)


def _worst_run(lessons: list[tuple[float, bool]]) -> tuple[int, int, float]:
    """Find where surprising lessons lead the others most. Return that lead, their number, and the start."""
    worst = run = (0, 0, 0.0)
    for learnt, surprising in lessons:
        lead, count, since = run if run[0] > 0 else (0, 0, learnt)
        run = (lead + (1 if surprising else -1), count + surprising, since)
        worst = max(worst, run)
    return worst
