"""Samples, and the charts that are drawn from them. The stage begins on Friday 15 January 2027 at 08:00 UTC."""

from datetime import date

import pytest

from fallow.moment import Moment
from fallow.wire.jobs import Spent, Usage
from manager.dashboard import totals
from manager.dashboard.census import take_census
from manager.dashboard.periods import Scale, period_of
from manager.dashboard.rendering import amount
from manager.dashboard.sampling import record
from manager.refusal import Refusal
from manager.store.samples import QUARTER, Sample
from tests.manager.conftest import finish
from tests.manager.test_stored import SECOND, reopen

TERMS = [(1, 11), (9, 20)]


def watch(stage, hours):
    for _ in range(hours * 4):
        record(stage.store, finish(take_census(stage.pool, stage.now)), QUARTER, stage.now)
        stage.wait(QUARTER, step=QUARTER)


def bars(page, chart):
    return {bar.name: bar.values for bar in page.facts["charts"][chart].bars}


def test_the_charts_show_what_the_pool_did_and_a_gap_where_the_manager_was_down(stage, show):
    stage.connect("a", cpus=4)
    stage.submit()
    stage.submit("requirements = false", "queue 7")
    attempt = stage.started()["a"]
    watch(stage, 1)
    stage.evict("a", attempt, 3600)
    attempt = stage.started()["a"]
    watch(stage, 3)
    stage.exit("a", attempt, usage=Usage(10800, 10800))  # after the last sample that this manager takes
    stage.now = Moment(stage.now.wall + 7200, stage.now.steady)
    stage.restart()
    watch(stage, 1)

    page = show(totals.charts, by="day")
    busy = dict.fromkeys(("08:00", "09:00", "10:00", "11:00"), [1, 3, 0, 0])  # noqa: RUF024
    assert bars(page, 0) == {**busy, "12:00": None, "13:00": None, "14:00": [0, 0, 0, 4]}
    assert (bars(page, 1)["09:00"], bars(page, 1)["14:00"]) == ([0, 1], [3, 0])
    assert (bars(page, 2)["14:00"], bars(page, 3)["08:00"]) == ([0.045, 0], [7])
    for figure in ("Useful work 3 CPU hours", "Utilisation 25%", "Wasted 25%", "Energy 0.06 kWh", "about 2h 0m"):
        assert figure in page.text
    for scale in ("week", "Term"):
        assert show(totals.charts, by=scale).facts["record"].total == page.facts["record"].total
    assert "Nothing is recorded" in show(totals.charts, on="2026-12-01").text


def test_what_was_spent_before_an_upgrade_is_not_put_into_its_first_hour(stage):
    reopen(stage, SECOND)
    watch(stage, 1)
    assert stage.store.spending.total().useful == 3660
    assert stage.store.samples.between(0, 2**40).useful == 0


def test_work_that_is_written_off_later_draws_no_bar_below_the_axis(stage, show):
    stage.store.spending.add("ada", "a", Spent(useful=7200))
    watch(stage, 1)
    stage.store.spending.add("ada", "a", Spent(useful=-7200, wasted=7200))
    watch(stage, 1)
    page = show(totals.charts, by="day")
    assert bars(page, 1) == {"08:00": [2, 0], "09:00": [0, 2]}
    assert "Useful work 0 CPU hours" in page.text
    assert "Wasted 100%" in page.text


def test_samples_are_kept_by_number_whatever_the_clock_says(stage):
    samples = stage.store.samples
    for time in (0, 10, QUARTER, 2 * QUARTER, 10**11):
        samples.add(time, Sample(seconds=20))
    assert samples.between(0, QUARTER).seconds == 40
    samples.trim(kept=3)
    assert (samples.earliest(), samples.between(0, 2**40).seconds) == (QUARTER, 60)


@pytest.mark.parametrize(
    ("scale", "day", "title"),
    [
        ("day", "2027-01-15", "Friday 15 January 2027"),
        ("week", "2027-01-03", "28 December 2026 to 3 January 2027"),
        ("term", "2027-01-10", "20 September 2026 to 10 January 2027"),
        ("term", "2027-01-11", "11 January to 19 September 2027"),
    ],
)
def test_a_day_falls_in_its_week_and_its_term(scale, day, title):
    assert period_of(Scale(scale), date.fromisoformat(day), TERMS).title == title


@pytest.mark.parametrize("starts", [[(9, 1)], [(1, 15), (1, 16)], [(1, 1), (1, 20)], TERMS])
def test_a_term_of_any_length_has_few_labels(starts):
    assert 1 <= len(period_of(Scale.TERM, date(2027, 1, 15), starts).ticks()) <= 5


@pytest.mark.parametrize(("day", "hours"), [(date(2027, 3, 28), 23), (date(2027, 10, 31), 25)])
def test_the_bars_cover_a_day_on_which_clocks_change(zone, day, hours):
    zone("GMT0BST,M3.5.0/1,M10.5.0")
    lengths = [end - start for start, end in period_of(Scale.DAY, day, TERMS).bars()]
    assert (sum(lengths), min(lengths)) == (hours * 3600, 3600)


@pytest.mark.parametrize("asked", [{"on": "soon"}, {"on": "0001-01-01"}, {"on": "9999-12-31"}, {"by": "year"}])
def test_a_time_that_makes_no_sense_is_refused(show, asked):
    with pytest.raises(Refusal, match="must be"):
        show(totals.charts, **asked)


def test_amounts_keep_about_three_figures():
    values = 0, -1e-9, 0.00456, 0.5, 9.96, 10, 99.96, 1234567.8
    assert list(map(amount, values)) == ["0", "0", "0.0046", "0.5", "10", "10", "100", "1,234,568"]
