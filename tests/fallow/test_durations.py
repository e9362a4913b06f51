import pytest

from fallow.durations import with_units


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("90m", 5400), ("2.5 Hours", 9000), (" 1d 6h ", 108_000), ("1h30m", 5400), ("15 minutes", 900), ("0s", 0)],
)
def test_a_time_is_read_as_people_write_it(text, seconds):
    assert with_units(text) == seconds


@pytest.mark.parametrize("text", ["", "15", "15 minits", "1 month", "-5m", "5m + 1", "1,5h"])
def test_anything_else_is_not_a_time(text):
    assert with_units(text) is None
