"""Files of one table share a decimal mark or a date order only where their evidence is compatible."""

import pytest

from leastwise import InputError
from leastwise.data.sources import parts

POINTS = "x,y\n" + "0.5,1.512\n1.5,2.49\n" * 20
DAYS = "x,y\n" + "1,25/01/2024\n" * 20


@pytest.fixture
def read_y(read, tmp_path):
    def read_files(first, second, **settings):
        for name, content in (("a.csv", first), ("b.csv", second)):
            (tmp_path / name).write_text(content)
        return read(source=tmp_path / "*.csv", **settings).numbers("y")

    return read_files


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        (POINTS, "x;y\n4;5,003\n5;5,992\n", "may mix decimal points and decimal commas"),
        (POINTS, 'x,y\n4,"5,003"\n', "may mix decimal points and decimal commas"),
        (POINTS, "x;y\n4;5.003\n5;5.992\n", r"in b\.csv, which may not write .* --decimal"),
        (POINTS, "x;y\n4;5,003\n5;5,9\n", "holds '2.49' and '5,9'"),
        (POINTS, 'x,y\n4,"5,003"\n5,"5,9"\n', "holds '2.49' and '5,9'"),
        (DAYS, "x\ty\n1\t01/02/2024\n2\t01/03/2024\n", r"in b\.csv, which may not write .* --date-order"),
    ],
)
def test_conflicting_file_conventions_raise(read_y, first, second, message):
    with pytest.raises(InputError, match=message):
        read_y(first, second)


@pytest.mark.parametrize(
    ("second", "settings", "expected"),
    [
        ("x,y\n4,5.003\n", {}, 5.003),
        ('x,y\n4,"5,003"\n', {"decimal": "."}, 5003),
        ("x\ty\n4\t5.003\n", {}, 5.003),
        ("x;y\n4;5,5\n", {}, 5.5),
        ("x;y\n4;5.003\n", {"decimal": "."}, 5.003),
    ],
)
def test_compatible_file_conventions_are_merged(read_y, second, settings, expected):
    assert read_y(POINTS, second, **settings)[-1] == expected


def test_date_order_is_resolved_per_file(read_y):
    assert read_y(DAYS, "x,y\n1,01/02/2024\n2,01/28/2024\n")[-3:] == [19747, 19724, 19750]


def test_fast_path_detects_conflict_in_later_file(read_y, monkeypatch):
    monkeypatch.setattr(parts, "TEXT_BYTES", 400)
    with pytest.raises(InputError, match=r"'5\.003' in b\.csv"):
        read_y(POINTS, "x;y\n" + "4;5.003\n" * 100)
