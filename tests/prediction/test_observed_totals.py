import numpy as np
import pytest

import leastwise
from tables import make_random_table

TABLE = make_random_table(0, 120, level_count=3).assign(y=lambda table: np.exp(table.y / 10))


@pytest.mark.parametrize("response", ["y", "log(y)", "sqrt(y)"])
def test_total_has_observed_and_difference_in_target_units(tmp_path, response):
    leastwise.analyze(TABLE[:90], formula=f"{response} ~ x0 + x1", format="json", search=False).write(tmp_path)
    new = TABLE[90:].copy()
    new.loc[new.index[new.g == "level 0"][0], "y"] = np.nan
    totals = leastwise.predict(tmp_path, new, total="g").set_index("period").sort_index()
    expected = new.groupby("g").y.sum(skipna=False).to_numpy()
    np.testing.assert_allclose(totals.observed, expected)
    np.testing.assert_allclose(totals.difference, expected - totals.total)
    assert {"observed", "difference"}.isdisjoint(leastwise.predict(tmp_path, new.drop(columns="y"), total="g"))
