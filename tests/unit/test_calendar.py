"""When a schedule is due."""

from datetime import UTC, datetime
from itertools import islice, pairwise, takewhile
from zoneinfo import ZoneInfo

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from seams.domain.calendar import Calendar, firing, instant
from seams.errors import InvalidInput
from seams.records.schedules import CatchUp, Timing


def coming(after, count, **timing):
    parsed = Timing.parse(timing)
    now = instant(datetime.fromisoformat(after), Calendar.of(parsed, 1.8e9).tz)
    calendar = Calendar.of(parsed, now)
    times = [datetime.fromtimestamp(each, ZoneInfo(calendar.tz)) for each in islice(calendar.after(now), count)]
    return [f"{each:%m-%d %H:%M%z}".removesuffix("+0000") for each in times]


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("0 0 1 * *", "2027-03-01 00:00", ["04-01 00:00+0200", "05-01 00:00+0200"]),
        ("30 2 * * *", "2027-03-27 03:00", ["03-28 03:00+0200", "03-29 02:30+0200"]),
        ("30 2 * * *", "2027-10-30 03:00", ["10-31 02:30+0200", "11-01 02:30+0100"]),
        ("30 2 * * *", "2027-10-31 02:10+01:00", ["11-01 02:30+0100"]),
        ("0,30 2,3 * * *", "2027-03-28 00:00", ["03-28 03:00+0200", "03-28 03:30+0200", "03-29 02:00+0200"]),
        ("0 */2 * * *", "2027-03-28 01:00", ["03-28 03:00+0200", "03-28 04:00+0200"]),
        ("30 * * * *", "2027-03-28 01:00", ["03-28 01:30+0100", "03-28 03:30+0200"]),
        ("30 * * * *", "2027-10-31 02:00", ["10-31 02:30+0200", "10-31 02:30+0100", "10-31 03:30+0100"]),
    ],
)
def test_a_time_that_the_clocks_skip_or_repeat_fires_once(cron, after, expected):
    assert coming(after, len(expected), cron=cron, tz="Europe/Berlin") == expected


def test_an_interval_ignores_the_clocks_and_a_one_off_in_the_gap_fires_at_its_end():
    assert coming("2027-03-27 12:00", 1, every="1d", tz="europe/berlin") == ["03-28 13:00+0200"]
    assert coming("2027-03-27 12:00", 2, at="2027-03-28 02:30", tz="Europe/Berlin") == ["03-28 03:00+0200"]


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (["@daily", "@DAILY", " @midnight ", "0  0\t* * *"], ["01-02 00:00", "01-03 00:00"]),
        (["0 9 * * MON-FRI", "0 9 * * mon-fri", "00 09 * * 1-5"], ["01-04 09:00", "01-05 09:00"]),
        (["0 0 * * 7", "0 0 * * 0", "0 0 * * Sun", "@weekly"], ["01-03 00:00", "01-10 00:00"]),
        (["0 0 * * SAT-SUN", "0 0 * * 6-7", "0 0 * * sat,sun"], ["01-02 00:00", "01-03 00:00", "01-09 00:00"]),
        (["0 0 L jan-feb *"], ["01-31 00:00", "02-28 00:00"]),
        (["0 0 * * MON#2"], ["01-11 00:00", "02-08 00:00"]),
        (["0 0 5 * MON"], ["01-04 00:00", "01-05 00:00", "01-11 00:00"]),
    ],
)
def test_the_spellings_that_people_type_agree(spellings, expected):
    for cron in spellings:
        assert coming("2027-01-01 12:00", len(expected), cron=cron) == expected, cron


@pytest.mark.parametrize(
    ("timing", "words"),
    [
        ({"cron": "0 0 30 2 *"}, "never fire"),
        ({"cron": "61 * * * *"}, "minute"),
        ({"cron": "0 0 9 * * *"}, "five fields"),
        ({"cron": "@reboot"}, "five fields"),
        ({"cron": "@daily", "tz": "Berlin"}, "IANA"),
        ({"cron": "@daily", "every": 60}, "exactly one"),
        ({"every": 0.5}, "shortest interval"),
        ({"at": "9999-01-01 00:00"}, "out of range"),
    ],
)
def test_a_timing_that_cannot_work_is_refused(timing, words):
    with pytest.raises(InvalidInput, match=words):
        Calendar.of(Timing.parse(timing), 1.8e9)


CHANGES = [
    ("Europe/Berlin", "2027-03-28 01:00"),
    ("Europe/Berlin", "2027-10-31 01:00"),
    ("America/Havana", "2027-03-14 05:00"),
    ("America/Havana", "2027-11-07 05:00"),
    ("Australia/Lord_Howe", "2027-04-03 15:00"),
    ("Australia/Lord_Howe", "2027-10-02 15:30"),
    ("Antarctica/Troll", "2027-10-31 01:00"),
    ("Pacific/Chatham", "2027-04-03 14:00"),
    ("Pacific/Chatham", "2027-09-25 14:00"),
]


@settings(max_examples=60)
@given(
    st.sampled_from(CHANGES),
    st.sampled_from(["*/20 * * * *", "30 2 * * *", "0 0 * * *", "15,45 0-3 * * *", "0 */2 * * *"]),
    st.integers(-200, 200),
)
def test_around_a_clock_change_the_occurrences_are_the_same_from_wherever_they_are_counted(change, cron, minutes):
    calendar, moment = Calendar(cron=cron, tz=change[0]), datetime.fromisoformat(change[1]).replace(tzinfo=UTC)
    middle, now = moment.timestamp(), moment.timestamp() + minutes * 60
    every = list(takewhile(lambda each: each < middle + 30 * 3600, calendar.after(middle - 30 * 3600)))
    assert all(earlier < later for earlier, later in pairwise(every))
    assert next(calendar.after(now)) == min(each for each in every if each > now)
    assert next(calendar.back_from(now)) == max(each for each in every if each <= now)


@given(st.floats(1.8e9, 1.9e9), st.sampled_from(CatchUp), st.lists(st.floats(0, 3) | st.floats(0, 300), max_size=10))
@example(1_800_000_000.0459, CatchUp.LATEST, [])
def test_however_late_it_is_fired_each_occurrence_is_run_or_missed_once(added, catch_up, delays):
    calendar, covered = Calendar.of(Timing(every=1), added), []
    first = due = next(calendar.after(added))
    assert first == pytest.approx(added + 1, abs=0.002)
    for delay in delays:
        plan = firing(calendar, due, due + delay, catch_up)
        spans = [*filter(None, [plan.missed]), *((each, each) for each in plan.due)]
        covered += [n for start, end in spans for n in range(round(start - first), round(end - first) + 1)]
        due = plan.next_at
    assert covered == list(range(round(due - first)))


def test_a_long_interval_stops_at_the_last_year():
    assert len(coming("2027-01-01 00:00", 1000, every="3650d")) == 97
