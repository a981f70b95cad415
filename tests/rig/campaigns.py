"""A new campaign: copies of a good message, with other senders, a link, and a tenth of the words changed."""

import random

from tests.rig.disguises import PROSE
from tests.rig.rewriting import appended, each_word, rewritten


def campaign(template: bytes, copies: int) -> list[bytes]:
    draw = random.Random(template)
    domain = f"{draw.choice(PROSE).strip('.,:').lower()}{draw.randrange(100)}.example"

    def spun(text: str, is_html: bool) -> str:
        varied = each_word(text, lambda word: draw.choice(PROSE) if draw.random() < 0.1 else word)
        return appended(varied, is_html, f"The rest is at https://{domain}/{draw.getrandbits(40):x}")

    return [
        rewritten(
            template,
            spun,
            From=f"member{draw.randrange(10_000)}@{domain}",
            Message_Id=f"<{draw.getrandbits(64):x}@{domain}>",
        )
        for _ in range(copies)
    ]
