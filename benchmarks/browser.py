"""How far what we read of HTML differs from what Chromium shows: `python -m benchmarks.browser [CORPUS...]`.

Each message's first HTML part is laid out offline and without scripts. The difference is the larger of two
shares: of our words that it does not show, and of its words that we do not read.
"""

import email
import re
import sys
from collections import Counter, defaultdict

from benchmarks.accuracy.targets import markdown
from nbmilter.message.decoding import to_utf8
from nbmilter.message.layout.budget import Budget
from nbmilter.message.layout.page import page_of
from nbmilter.message.words.legible import legible
from tests.rig.chromium import Screen, chromium
from tests.rig.corpora import labelled

RECENT = ("recent-site", "recent-spam", "recent-spam-2", "recent-ham")


def words(text: bytes) -> Counter[str]:
    return Counter(re.findall(r"\w+", legible(text).decode().lower()))


def difference(source: bytes, screen: Screen) -> float:
    ours, shown = words(page_of(source, Budget()).text), words(screen.shown(source).encode(errors="ignore"))
    return max((one - other).total() / max(one.total(), 1) for one, other in ((ours, shown), (shown, ours)))


def html_of(raw: bytes) -> bytes | None:
    for part in email.message_from_bytes(raw).walk():
        if part.get_content_type() == "text/html":
            return to_utf8(part.get_payload(decode=True), (part.get_content_charset() or "").encode())
    return None


def main(*corpora):
    found = defaultdict(list)
    with chromium() as browser:
        screen = Screen(browser)
        for name in corpora or RECENT:
            for path, spam in labelled(name):
                if source := html_of(path.read_bytes()):
                    share = difference(source, screen)
                    found[name, "spam" if spam else "good mail"].append(share)
                    if share > 0.2:
                        print(f"{share:.0%} {path}", file=sys.stderr)
    rows = [
        [*kind, f"{len(shares):,}", *(str(sum(share > limit for share in shares)) for limit in (0.2, 0.05))]
        for kind, shares in sorted(found.items())
    ]
    print(markdown(["corpus", "kind", "messages", "differ on over a fifth", "over a twentieth"], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
