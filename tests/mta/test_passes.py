import time

import pytest

from nbmilter.message.envelope import Envelope, Recipient
from nbmilter.mta.milter.passes import PASS_FIELD, VALID_SECONDS, has_pass, with_pass
from tests.rig.mail import spam
from tests.rig.site import ANN, BOB

SECRET = b"the site's secret"
MESSAGE = spam(1)
PASSED = with_pass(SECRET, MESSAGE, ANN)


def to(*addresses):
    return Envelope("", tuple(map(Recipient, addresses)))


def test_a_pass_survives_what_postfix_does_to_a_message():
    assert has_pass(SECRET, b"Received: by mx\n" + PASSED.replace(b"\r\n", b"\n"), to(ANN))


@pytest.mark.parametrize(
    ("message", "envelope"),
    [
        pytest.param(PASSED, to(BOB), id="another recipient"),
        pytest.param(PASSED, to(ANN, BOB), id="a further recipient"),
        pytest.param(PASSED + b"more\r\n", to(ANN), id="another body"),
        pytest.param(PASSED.replace(b"Subject: ", b"Subject: new "), to(ANN), id="another subject"),
        pytest.param(with_pass(b"a guess", MESSAGE, ANN), to(ANN), id="another secret"),
        pytest.param(with_pass(SECRET, MESSAGE, ANN, time.time() - VALID_SECONDS - 5), to(ANN), id="expired"),
        pytest.param(PASSED.replace(b": 1", b": 9", 1), to(ANN), id="prolonged"),
        pytest.param(PASS_FIELD.encode() + b": \xff.\xff.\xff\r\n" + MESSAGE, to(ANN), id="nonsense"),
        pytest.param(MESSAGE, to(ANN), id="none"),
    ],
)
def test_a_pass_is_good_for_nothing_else(message, envelope):
    assert not has_pass(SECRET, message, envelope)
