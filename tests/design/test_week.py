"""`week()`, against the ISO calendars of Python and pandas."""

from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from leastwise import InputError
from leastwise.design.evaluation import extract_date_part


def test_week_number_matches_iso_calendar():
    days = np.arange(-26_000, 48_000)  # 1898 to 2101
    expected = [(date(1970, 1, 1) + timedelta(day)).isocalendar().week for day in days.tolist()]
    np.testing.assert_array_equal(extract_date_part("week", days + 0.99), expected)
    assert np.isnan(extract_date_part("week", np.array([np.nan]))).all()


def test_week_is_local_category_and_number(analyze_quickly):
    times = pd.date_range("2020-12-21 00:30", periods=84, freq="8h", tz="Asia/Tokyo")  # Mondays begin on Sunday in UTC.
    weeks = times.isocalendar().week.to_numpy(int)
    frame = pd.DataFrame({"t": times, "y": np.random.default_rng(0).normal(size=len(times))})
    analysis = analyze_quickly(frame, formula="y ~ week(t)", where="week(t) != 'W52' & week(t) > 0")
    means = frame.y.groupby(weeks).mean()
    expected = {"Intercept": means[1], **{f"week(t)[T.W{week:02}]": means[week] - means[1] for week in (2, 53)}}
    actual = {name: entry.estimate for name, entry in analysis.results.ols.coefficients.items()}
    assert actual == pytest.approx(expected)
    slope = analyze_quickly(frame, formula="y ~ I(week(t))").results.ols.coefficients["I(week(t))"].estimate
    assert slope == pytest.approx(np.polyfit(weeks, frame.y, 1)[0])
    with pytest.raises(InputError, match=r"week\(\) needs dates"):
        analyze_quickly(frame, formula="y ~ week(y)")
