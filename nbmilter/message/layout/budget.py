"""The work that may go into one message's HTML, in steps of about a tenth of a microsecond."""

MAX_TAGS = 20_000
TAG_STEPS = 16
STYLE_STEPS = 60  # to read a tag that is like no other so far, or a rule, or a declaration


class Budget:
    __slots__ = ("left",)

    def __init__(self) -> None:
        self.left = 2 * MAX_TAGS * TAG_STEPS  # half is for searching the tree and for styling it
