"""The groups of features: the one table that hashing, naming and the model all read.

The examples are of this message:

    From: Ann <ann@shop.test>
    Subject: Invoice 42
    Content-Type: text/html

    <a href=//pay.test>Pay today
"""

from typing import NamedTuple

# Text is cut into segments that end at these bytes, so that its opening can be judged without the rest.
WORD_SEGMENTS = (150, 300, 600, 1200, 2400, 3496)
FRAGMENT_SEGMENTS = WORD_SEGMENTS[:4]
# One more segment holds this much of the end of a text that is longer than FRAGMENT_SEGMENTS reach.
ENDING = 600


class Group(NamedTuple):
    segments: int
    weight: float  # the header has more groups than independent things to say, so each counts for less
    route: bool = False  # it depends on which server received the message, not only on author and content


GROUPS = {
    # "ann@", "nn@s": names and domains that resemble known ones
    "sender": Group(1, 0.7),
    # "Subject: Invoice", "Subject: 00"
    "header words": Group(1, 0.75, route=True),
    # "Subject: Invoice 00"
    "header pairs": Group(1, 0.8, route=True),
    # "From:", "From: Subject:": which fields, spelt how and in what order, mark the sending program
    "header order": Group(1, 0.8, route=True),
    # "Subj", "ubje"
    "header fragments": Group(1, 0.85, route=True),
    # "sent from network 192.0", "sending host has no name"
    "route": Group(1, 1.0, route=True),
    # "sender in shop.test", "links lead to another domain than the sender's", "3 KB of hidden text"
    # It has a few dozen features where others have hundreds, so its score starts small.
    "structure": Group(1, 3.0),
    # "href", "pay", "html": words in tags, link targets among them, and the types and names of parts
    "markup": Group(1, 1.0),
    # "invoice", "pay", "today"
    "words": Group(len(WORD_SEGMENTS) + 1, 1.0),
    # "pay today"
    "word pairs": Group(len(WORD_SEGMENTS) + 1, 0.95),
    # "Pay ", "ay t": misspelt words, stems, punctuation
    "fragments": Group(len(FRAGMENT_SEGMENTS) + 1, 1.0),
    # "Aaa aa": capitals, small letters, digits and signs
    "style": Group(len(FRAGMENT_SEGMENTS) + 1, 1.05),
}
