"""Reading durations."""

import pytest

from profstubs._core import units


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        *((text, 30) for text in ("30", "30 sec", " 30S ", "30 seconds", ".5min", "3e4ms")),
        *((text, 90) for text in ("1m30s", "1 min 30 s", "1 minute, 30 secs", "1.5m")),
        *((text, 5e-6) for text in ("5us", "5µs", "5 μs", "5000ns")),
    ],
)
def test_durations_are_read_as_people_type_them(text, seconds):
    assert units.nanoseconds(text) == round(seconds * 1e9)


@pytest.mark.parametrize("text", ["", "s", "-1s", "1m30", "1 2", "nan", "1.2.3s", "9" * 10**6])
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(ValueError, match="is not an amount"):
        units.nanoseconds(text)
