import random
from itertools import islice, pairwise

import msgspec
import pytest

from tenure.domain.calendar import Calendar, Repeat, first_clash, make_calendar, make_repeat
from tenure.domain.errors import Invalid
from tenure.domain.times import DAY, HORIZON, HOUR, MINUTE, SECOND, WEEK, format_instant, parse_instant

NEW_YORK = "America/New_York"


def at(text):
    return parse_instant(text, "time")


def in_seconds(start, duration, every=None):
    return make_calendar(start * SECOND, duration * SECOND, every and make_repeat(every, None, "repeat"), "")


def zoned(start, duration=HOUR, zone=NEW_YORK, every="day"):
    return make_calendar(at(start), duration, make_repeat(every, zone, "repeat"), "")


def starts(calendar, count):
    return [format_instant(each.start)[5:16] for each in islice(calendar.occurrences(0), count)]


def holds_between(calendar, start, end):
    occurrence = calendar.first_ending_after(start)
    return occurrence is not None and occurrence.start < end


def clash(a, b, after=0):
    found = first_clash(a, after, b, 0)
    assert first_clash(b, 0, a, after) == found
    return found


def clash_by_enumeration(a, b, after, until):
    ours, theirs = a.occurrences(after), b.occurrences(after)
    one, other = next(ours, None), next(theirs, None)
    while one and other and (start := max(one.start, other.start, after)) < until:
        if start < min(one.end, other.end):
            return start
        if one.end < other.end:
            one = next(ours, None)
        else:
            other = next(theirs, None)
    return None


@pytest.mark.parametrize(
    ("shape", "active", "idle"),
    [
        ((100, 50), [100, 149], [1, 99, 150, 151, 249]),
        ((100, 10, 50), [100, 109, 150, 159], [99, 110, 111, 149, 160, 161, 50]),
    ],
)
def test_an_occurrence_includes_its_start_and_not_its_end(shape, active, idle):
    calendar = in_seconds(*shape)
    assert [t for t in active + idle if holds_between(calendar, t * SECOND, t * SECOND + 1)] == active


@pytest.mark.parametrize(
    ("shape", "meeting", "clear"),
    [
        ((100, 50), [(0, 151), (99, 50), (149, 1), (120, 5)], [(0, 99), (0, 100), (99, 1), (150, 100)]),
        (
            (100, 10, 50),
            [(99, 10), (101, 1), (109, 1), (90, 100), (110, 41), (140, 30), (1005, 1), (110, 50)],
            [(0, 99), (0, 100), (99, 1), (110, 39), (110, 40), (1010, 39)],
        ),
    ],
)
def test_a_window_that_only_touches_an_occurrence_does_not_overlap_it(shape, meeting, clear):
    calendar = in_seconds(*shape)
    for start, length in meeting + clear:
        overlaps = (start, length) in meeting
        assert holds_between(calendar, start * SECOND, (start + length) * SECOND) == overlaps
        assert (clash(calendar, in_seconds(start, length)) is not None) == overlaps


@pytest.mark.parametrize(
    ("shape", "over", "not_over"),
    [((100, 10, 50), [], [10000]), ((100, 10), [10000, 110], [109, 50]), ((10000, 1000), [], [10000])],
)
def test_only_a_one_off_is_ever_over(shape, over, not_over):
    calendar = in_seconds(*shape)
    assert [t for t in over + not_over if calendar.first_ending_after(t * SECOND) is None] == over


@pytest.mark.parametrize(
    ("a", "b", "second"),
    [
        ((0, 10), (10, 10), None),
        ((0, 10), (9, 10), 9),
        ((0, 10, 100), (205, 10), 205),
        ((0, 10, 100), (210, 90), None),
        ((500, 10, 100), (0, 10), None),
        ((0, 10, 100), (50, 10, 75), 200),
        ((0, 10, 100), (100, 10, 100), 100),
        ((0, 10, 100), (50, 10, 100), None),
        ((0, 10, 100), (10, 90, 100), None),
        ((0, 10, 100), (20, 10, 150), None),
        ((0, 10, 100), (45, 10, 150), 200),
        ((0, 1, 7), (3, 1, 11), 14),
    ],
)
def test_the_first_clash_is_found_in_any_occurrence_and_in_either_order(a, b, second):
    assert clash(in_seconds(*a), in_seconds(*b)) == (second and second * SECOND)


def test_time_that_was_deferred_or_is_past_does_not_clash():
    a, b = in_seconds(0, 10, 100), in_seconds(50, 10, 75)
    assert [clash(a, b, t * SECOND) // SECOND for t in (200, 205, 210)] == [200, 205, 500]
    assert clash(a, b, HORIZON) is None


def test_periods_that_differ_by_a_microsecond_clash_after_millions_of_occurrences():
    a, b = Calendar(0, 1, Repeat(1000 * SECOND // 7)), Calendar(1, 1, Repeat(1000 * SECOND // 7 + 1))
    period = a.repeat.every
    assert clash(a, b) == period * period
    assert clash(Calendar(0, 1, Repeat(DAY)), Calendar(1, 1, Repeat(DAY + 1))) is None


def test_a_missing_local_time_moves_forward_for_that_day_alone():
    assert starts(zoned("2027-03-13T02:30-05:00"), 3) == ["03-13T07:30", "03-14T07:30", "03-15T06:30"]


def test_a_repeated_local_time_occurs_once_at_its_first_reading():
    assert starts(zoned("2027-11-06T01:30-04:00"), 3) == ["11-06T05:30", "11-07T05:30", "11-08T06:30"]


def test_a_calendar_may_begin_at_the_second_reading_of_a_repeated_time():
    calendar = zoned("2027-11-07T01:30-05:00")
    assert starts(calendar, 2) == ["11-07T06:30", "11-08T06:30"]
    assert calendar.occurrence(364).start == at("2028-11-05T01:30-04:00")


def test_a_whole_day_is_cut_at_the_next_start_when_the_day_is_short():
    calendar = zoned("2027-03-13T12:00-05:00", DAY)
    assert calendar.occurrence(0).end == calendar.occurrence(1).start == calendar.start + 23 * HOUR


def test_a_date_that_the_zone_left_out_has_no_occurrence():
    calendar = zoned("2011-12-29T09:00-10:00", zone="Pacific/Apia")
    assert [each.number for each in islice(calendar.occurrences(0), 3)] == [0, 2, 3]
    assert calendar.occurrence(1) is None


@pytest.mark.parametrize("repeat", [Repeat(DAY), Repeat(DAY, "Pacific/Kiritimati"), Repeat(WEEK, NEW_YORK)])
def test_occurrences_stop_before_the_year_9000(repeat):
    calendar = Calendar(HOUR, DAY, repeat)
    *_, last = calendar.occurrences(at("8999-12-01T00:00Z"))
    assert format_instant(last.end - 1).startswith("8999-12")
    assert calendar.occurrence(last.number) == last
    assert {calendar.occurrence(number) for number in (-1, last.number + 1, HORIZON)} == {None}
    assert calendar.first_ending_after(HORIZON) is None


@pytest.mark.parametrize(
    ("calendar", "gap"),
    [
        (in_seconds(0, 10), None),
        (in_seconds(0, 10, 100), 90 * SECOND),
        (zoned("2027-01-01T09:00Z", zone="UTC"), 23 * HOUR),
        (zoned("2027-01-01T09:00Z"), 24 * HOUR),
        (zoned("2027-01-01T09:00Z", DAY), HOUR),
        (zoned("2027-01-01T09:00Z", DAY, "Australia/Lord_Howe", "week"), 6 * DAY + 30 * MINUTE),
    ],
)
def test_the_longest_gap_counts_the_night_on_which_clocks_go_back(calendar, gap):
    assert calendar.longest_gap() == gap


def test_two_zones_clash_in_the_weeks_when_only_one_has_changed_its_clocks():
    london = zoned("2027-01-04T13:00Z", zone="Europe/London")
    assert clash(zoned("2027-01-04T09:00-05:00"), london) == at("2027-03-14T13:00Z")


def test_back_to_back_slots_in_one_zone_never_clash():
    assert clash(zoned("2027-01-04T09:00-05:00"), zoned("2027-01-04T10:00-05:00", every="week")) is None


@pytest.mark.parametrize("drift", [SECOND // 100, -SECOND // 100])
def test_a_slowly_drifting_period_is_caught_centuries_later(drift):
    weekly = zoned("2027-01-04T09:00-05:00", every="week")
    edge = HOUR + 5 * MINUTE if drift < 0 else -2 * HOUR - 5 * MINUTE
    drifting = Calendar(weekly.start + edge, HOUR, Repeat(WEEK + drift))
    assert (
        at("2500-01-01T00:00Z")
        < clash(weekly, drifting)
        == clash_by_enumeration(weekly, drifting, 0, HORIZON)
    )


def test_clashes_of_fixed_periods_agree_with_trying_every_instant():
    chance = random.Random(1)

    def draw():
        every = chance.randint(1, 30)
        duration = chance.randint(1, chance.choice([1, every]))
        return Calendar(chance.randrange(60), duration, Repeat(every) if chance.random() < 0.9 else None)

    def holds(calendar, instant):
        elapsed = instant - calendar.start
        return elapsed >= 0 and elapsed % (calendar.repeat or Repeat(HORIZON)).every < calendar.duration

    for _ in range(2000):
        a, b, after = draw(), draw(), chance.randrange(100)
        shared = (t for t in range(after, 1000) if holds(a, t) and holds(b, t))
        assert clash(a, b, after) == next(shared, None), (a, b, after)


ZONES = [NEW_YORK, "Europe/Dublin", "Australia/Lord_Howe", "Africa/Casablanca", "Pacific/Apia", "Asia/Gaza"]


def draw_near(chance, instant, zone):
    every = chance.choice([DAY, WEEK] if zone else [DAY, WEEK, 2 * DAY, DAY + 7 * SECOND, 364 * DAY])
    duration = chance.choice([1, 30 * MINUTE, 30 * MINUTE, HOUR, HOUR, 23 * HOUR, DAY])
    return Calendar(instant + chance.randint(-5, 5) * 30 * MINUTE, duration, Repeat(every, zone))


def draw_instant(chance):
    return at(f"{chance.choice([2010, 2027, 2088, 2400])}-01-01T00:00Z") + chance.randrange(365 * 24) * HOUR


def test_clashes_in_zones_agree_with_listing_the_occurrences():
    chance, later_clashes = random.Random(2), 0
    for _ in range(120):
        instant = draw_instant(chance)
        a = draw_near(chance, instant, chance.choice(ZONES))
        b = draw_near(chance, instant, chance.choice([*ZONES, None, None, None]))
        after, until = instant + chance.randrange(3 * DAY), instant + 1500 * DAY
        found = clash(a, b, after)
        assert clash_by_enumeration(a, b, after, until) == (found if found and found < until else None), (
            a,
            b,
        )
        if found:
            assert all(holds_between(calendar, found, found + 1) for calendar in (a, b))
            later_clashes += found > instant + 30 * DAY
    assert later_clashes > 10


def test_occurrences_never_overlap_and_are_found_by_number_or_by_instant():
    chance = random.Random(3)
    for zone in ZONES * 3:
        calendar = draw_near(chance, draw_instant(chance), zone)
        listed = list(filter(None, map(calendar.occurrence, range(750))))
        assert listed[0].start == calendar.start
        for earlier, later in pairwise(listed):
            assert 0 <= later.start - earlier.end <= calendar.longest_gap()
            assert calendar.first_ending_after(earlier.end - 1) == earlier
            assert calendar.first_ending_after(earlier.end) == later


@pytest.mark.parametrize(
    ("every", "zone", "repeat"),
    [
        (90, None, Repeat(90 * SECOND)),
        ("1d", None, Repeat(DAY)),
        ("day", None, Repeat(DAY, "UTC")),
        (" Week", "america/new york", Repeat(WEEK, NEW_YORK)),
        ("24h", NEW_YORK, Repeat(DAY, NEW_YORK)),
    ],
)
def test_a_repeat_is_a_fixed_period_or_follows_a_zone(every, zone, repeat):
    assert make_repeat(every, zone, "repeat") == repeat


@pytest.mark.parametrize(
    ("every", "zone", "message"),
    [
        (0.5, None, "every: '0.5s' is too short"),
        (float("nan"), None, "every: nan is out of range"),
        ("daily", None, "every: 'daily' .* day or week"),
        ("2h", NEW_YORK, "every: '2h' cannot follow a time zone"),
        ("day", "Europe/Berlni", "zone: .*Did you mean 'Europe/Berlin'"),
        ("day", "New York", "zone: .*Did you mean 'America/New_York'"),
        *[
            ("day", name, "zone: .* is not a time zone")
            for name in ("", "../zoneinfo/UTC", "/UTC", "America", "zone.tab", "localtime", "UTC\0")
        ],
    ],
)
def test_a_bad_repeat_is_refused_with_its_cause(every, zone, message):
    with pytest.raises(Invalid, match=f"^repeat.{message}"):
        make_repeat(every, zone, "repeat")


@pytest.mark.parametrize(
    ("start", "duration", "repeat", "message"),
    [
        (0, 0, None, "duration: '0s' must be longer than zero"),
        (0, 2 * HOUR, Repeat(HOUR), "duration: '2h' is longer than the period of 1h"),
        (0, 1, Repeat(SECOND - 1), "repeat.every: .* is too short"),
        (HORIZON, HOUR, None, "start is out of range"),
    ],
)
def test_an_impossible_calendar_is_refused_with_its_cause(start, duration, repeat, message):
    with pytest.raises(Invalid, match=f"^{message}"):
        make_calendar(start, duration, repeat, "")


def test_a_stored_calendar_comes_back_equal():
    calendar = zoned("2027-01-04T09:00-05:00")
    assert msgspec.json.decode(msgspec.json.encode(calendar), type=Calendar) in {calendar}
