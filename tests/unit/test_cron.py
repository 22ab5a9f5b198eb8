"""Cron lines as people type them."""

from datetime import UTC, datetime
from itertools import islice

import pytest
from cronsim import CronSim, CronSimError
from hypothesis import given
from hypothesis import strategies as st

from seams.domain.calendar import Calendar
from seams.domain.cron import cron_warnings, five_fields, plainly_spelled
from seams.errors import InvalidInput
from seams.records.schedules import Timing

NOW = 1.8e9


def times(cron):
    return list(islice(Calendar.of(Timing(cron=cron), NOW).after(NOW), 40))


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        ("0 7 ? * TUE", "0 7 * * 2"),
        ("0 7 15 * ?", "0 7 15 * *"),
        ("0 7 * * FRI-MON", "0 7 * * 0,1,5,6"),
        ("0 7 * * 7-2", "0 7 * * 0-2"),
        ("0 7 * * 7-0", "0 7 * * 0"),
        ("0 7 * * 6-0", "0 7 * * 0,6"),
        ("0 7 * * 1-7", "0 7 * * *"),
        ("0 7 * * Friday-Sunday", "0 7 * * 0,5,6"),
        ("0 7 * * tues,thurs", "0 7 * * 2,4"),
        ("0 7 * * MON\N{EN DASH}FRI", "0 7 * * 1-5"),
        ("0 7 * * FRIL", "0 7 * * 5L"),
        ("0 22-2 * * *", "0 0,1,2,22,23 * * *"),
        ("0 22-6/4 * * *", "0 2,6,22 * * *"),
        ("0 0 30-2 November-Feb *", "0 0 1,2,30,31 1,2,11,12 *"),
    ],
)
def test_a_spelling_gives_the_plain_ones_times_and_is_stored_as_older_schedulers_read_it(typed, plain):
    assert times(typed) == times(plain)
    assert next(CronSim(Calendar.of(Timing(cron=typed), NOW).cron, datetime.fromtimestamp(NOW, UTC)))


WORD = st.sampled_from(["0", "1", "5", "7", "07", "12", "31", "60", "SUN", "FRI", "DEC", "L", "5L", "1#2", "*", "?"])
TERM = st.builds("{}{}{}".format, WORD, st.just("") | WORD.map("-{}".format), st.sampled_from(["", "/0", "/2", "/90"]))


@given(st.integers(0, 4), st.lists(TERM, min_size=1, max_size=2))
def test_what_cronsim_reads_is_left_as_typed_and_all_else_is_respelled_or_refused(index, terms):
    cron = " ".join(",".join(terms) if at == index else "*" for at in range(5))
    cron_warnings(cron)
    try:
        CronSim(" ".join(five_fields(cron)), datetime.fromtimestamp(NOW, UTC))
    except (CronSimError, TypeError, AssertionError):
        try:
            assert plainly_spelled(cron) != cron
        except InvalidInput as error:
            assert "That field takes" in str(error)
    else:
        assert plainly_spelled(cron) == cron


@pytest.mark.parametrize(
    ("cron", "words"),
    [
        ("0 0 */2 * MON", "both the day */2 and the weekday MON"),
        ("0 0 1-7 * MON", "also on every weekday MON"),
        ("*/45 * * * *", "means the minutes 0, 45"),
        ("*/90 * * * *", "means the minute 0."),
        ("0-59/7 * * * *", "does not fire every 7 minutes"),
        ("0 */5 * * *", "starts again each day"),
        ("0 9/4 * * *", "9, 13, 17, 21"),
        ("0 0 */2 * *", "starts again each month"),
        ("0 0 1 */5 *", "starts again each year"),
        ("0 9-17/30 * * *", "only the hour 9"),
        ("0 0 * * MON/2", "skips no weeks"),
        ("0 0 L/2 * *", "ignored"),
        ("* 2 * * *", "every minute"),
        ("* */2 * * *", "every minute"),
        ("0 * 1 * *", "every hour"),
        ("* * 1 * *", "write 0 as the minute and the hour"),
        ("0 0 * */3 *", "every day"),
        ("*,30 * * * *", "every minute"),
        ("0 0 31 * *", "February, April, June, September, November"),
        ("0 0 29 2 *", "except in leap years"),
        ("0 0 * * FRI#5", "five times"),
        ("0 7 ? * 2-6", "Quartz"),
    ],
)
def test_a_line_that_misleads_is_accepted_with_a_warning(cron, words):
    assert times(cron) and words in " ".join(cron_warnings(cron))


def test_a_line_that_does_what_it_says_has_no_warning():
    lines = "0 0 */1 * MON|0 0 1 * */1|@daily|@yearly|"
    lines += "* * * * *|*/15 9-17 * * MON-FRI|5/15 * * * *|0 */6 * * *|0 0 1 */3 *|0 0 L * *|* 9-17 * * *"
    more = ["0 7 ? * FRI-SUN", "0 7 ? * MON#2", "0 0 31 1,3 *", "0 8-18/2 * * 1-5/2", "nonsense", None]
    assert [warning for cron in [*lines.split("|"), *more] for warning in cron_warnings(cron)] == []


@pytest.mark.parametrize(
    ("cron", "words"),
    [
        ("0 24 * * *", "the hour '24'.*0 is midnight"),
        ("H 2 * * *", "the minute 'H'"),
        ("0 0 15W * *", "the day '15W'"),
        ("0 0 * MON *", "the month 'MON'"),
        ("0 0 * * 8-2", "the weekday '8-2'"),
        ("0 0 12 * * ?", "no field for seconds"),
        ("0 0 12 ? * MON", "no field for seconds"),
        ("0 2 * * * /bin/backup", "command is no part"),
        ("0 9, 17 * * *", "no spaces"),
        ("CRON_TZ=UTC 0 2 * * *", "as `tz`"),
        ("@every 5m", "use `every`"),
    ],
)
def test_a_refusal_names_what_is_wrong(cron, words):
    with pytest.raises(InvalidInput, match=words):
        times(cron)
