from datetime import date, datetime

import pytest

from fenmap.period import Period, read_period, solar_day


@pytest.mark.parametrize(
    ("dates", "first", "last"),
    [
        (2024, "2024-01-01", "2024-12-31"),
        ("2024-02", "2024-02-01", "2024-02-29"),
        ("2023-1-5 / 2024", "2023-01-05", "2024-12-31"),
        ("20240115/20240630", "2024-01-15", "2024-06-30"),
        ("2024-01-15T00:00:00Z/..", "2024-01-15", "9999-12-31"),
        ((date(2024, 1, 15), datetime(2024, 6, 30, 12)), "2024-01-15", "2024-06-30"),
    ],
)
def test_spellings(dates, first, last):
    assert read_period(dates) == Period(date.fromisoformat(first), date.fromisoformat(last))


@pytest.mark.parametrize(
    ("moment", "longitude", "day"),
    [
        ("2024-03-01T23:50", 153, 2),  # a morning in Brisbane
        ("2024-03-01T22:20", 179.5, 2),  # one pass over Fiji...
        ("2024-03-01T22:20", -179.5, 2),  # ...is one day
        ("2024-03-01T21:10", -157, 1),
        ("2024-03-01T00:00", -120, 1),  # a bare date
    ],
)
def test_solar_day(moment, longitude, day):
    assert solar_day(datetime.fromisoformat(moment), longitude) == date(2024, 3, day)
