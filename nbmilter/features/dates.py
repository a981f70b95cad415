"""Takes the dates out of a header. When mail came says nothing of what it is, but lessons would say so:
a site's spam and its good mail are seldom of the same months. How a date is written stays, as it marks the
program that wrote it.
"""

import re

_DAY = rb"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]{0,6}+"
_MONTH = rb"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]{0,6}+"
# "Fri, 1 Jan 2027" of RFC 5322 3.3, or "Fri Jan 1" of ctime. A fixed first byte makes the search quick.
_DATE = re.compile(
    rb" (?=[\dADFJMNOSTW][\da-z -])(?:(%s,? ?)|)(?:\d\d?[ -]%s[ -]\d\d++|%s \d\d?(?=,? \d\d))"
    % (_DAY, _MONTH, _MONTH)
)


def undated(header: bytes) -> bytes:
    """With one date for all. Those in digits alone stay: in a header's features all digits are alike."""
    return _DATE.sub(lambda date: b" Day, 0 Month 0" if date[1] else b" 0 Month 0", header)
