from hypothesis import given
from hypothesis import strategies as st

from nbmilter.imap.folders import Role
from nbmilter.imap.period import Candidate, plan

DAY = 86400
NOW = 4000 * DAY


def folder(role, ages):
    return [Candidate(NOW - age * DAY, role.value, uid, role, True) for uid, age in enumerate(ages)]


def oldest(lessons, role):
    return (NOW - min(each.received for each in lessons if each.role is role)) / DAY


def test_a_stray_old_message_in_junk_does_not_stretch_the_period():
    lessons = plan(
        folder(Role.JUNK, [3000, *range(40)]) + folder(Role.ARCHIVE, range(3650)), 2000, NOW
    ).lessons
    assert oldest(lessons, Role.JUNK) == 39
    assert 39 <= oldest(lessons, Role.ARCHIVE) < 50


def test_junk_that_was_never_emptied_is_cut_to_the_period_of_the_good_mail():
    lessons = plan(folder(Role.JUNK, range(1000)) + folder(Role.ARCHIVE, range(60)), 2000, NOW).lessons
    assert 59 <= oldest(lessons, Role.JUNK) < 70


ages = st.lists(st.floats(0, 29), max_size=60)


@given(ages, ages, st.integers(2, 100))
def test_the_bound_is_filled_but_never_passed_and_the_classes_stay_mixed(junk, good, most):
    lessons = plan(folder(Role.JUNK, junk) + folder(Role.ARCHIVE, good), most, NOW).lessons
    assert len(set(lessons)) == len(lessons) == min(most, len(junk) + len(good))
    is_spam = [each.role is Role.JUNK for each in lessons]
    for count in range(len(lessons)):
        assert abs(sum(is_spam[:count]) - count * sum(is_spam) / len(lessons)) <= 1
