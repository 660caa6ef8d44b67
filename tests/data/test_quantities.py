"""Units, compound quantities, fractions, sign suffixes and censored values."""

import subprocess
import sys
from dataclasses import replace

import pytest

from data.sources.support import column
from leastwise.errors import InputError

MINUTE = 1 / 1440
QUANTITIES = {  # header, cells, values, unit
    "header unit": ("weight_kg", ["820 g", "1.35 kg", "1,250 g", "2"], [0.82, 1.35, 1.25, 2], "kg"),
    "header in brackets": ("Volume (ml)", ["1.1 L", "330ML", "75 cl"], [1100, 330, 750], "ml"),
    "header in camel case": ("distanceKm", ["800 m", "1 mile", "2.5 KM"], [0.8, 1.609344, 2.5], "Km"),
    "header ratio": ("glucose_mg_dl", ["0.9 g/L", "85 mg/dL", "1.1 g/L"], [90, 85, 110], "mg/dl"),
    "most frequent unit": ("v", ["1 kg", "2 kg", "300 g", "2 lb"], [1, 2, 0.3, 0.90718474], "kg"),
    "period in the header": ("sleep_last_week", ["40 h", "38.5 h"], [40, 38.5], "h"),
    "temperatures": ("temp_c", ["212 °F", "20°C", "-40°F", "32F"], [100, 20, -40, 0], "C"),
    "areas": ("v", ["85 m2", "1 ha", "70 m²", "100 sq ft"], [85, 10_000, 70, 9.290304], "m²"),
    "bytes": ("v", ["500 MB", "1.5 GB", "2 GB"], [0.5, 1.5, 2], "GB"),
    "metres": ("v", ["1.8m", "175cm", "1.65 m"], [1.8, 1.75, 1.65], "m"),
    "feet and inches": ("v", ["5 ft 11 in", "6 ft", "5 feet, 2 inches"], [71, 72, 62], "in"),
    "primes": ("v", ["5'11\"\"", "6′ 2″", "5'4", "6'"], [71, 74, 64, 72], "inch"),
    "pounds and ounces": ("birth_lb", ["7 lb 8 oz", "6lbs 4oz", "8 lb"], [7.5, 6.25, 8], "lbs"),
    "stones": ("v", ["11st 4lb", "12st", "9 st 1 lb"], [158, 168, 127], "lbs"),
    "minutes and seconds": ("v", ["4m 30s", "45s", "2m", "0"], [4.5 * MINUTE, 0.75 * MINUTE, 2 * MINUTE, 0], "days"),
    "hours": ("wait_min", ["1h 20m", "45m", "2h", "1h30", "1 hour and 5 mins"], [80, 45, 120, 90, 65], "min"),
    "units made of flag letters": ("wait_min", ["45 sec", "2 min", "30 secs", "1 d"], [0.75, 2, 0.5, 1440], "min"),
    "ISO 8601": ("run_seconds", ["PT4M7S", "PT1H", "P1DT2S"], [247, 3600, 86_402], "seconds"),
    "primes for minutes": ("lap_seconds", ["4'26\"\"", "2'05\"\"", "3'59\"\""], [266, 125, 239], "seconds"),
    "primes beyond inches": ("v", ["4'30\"\"", "2'15\"\""], [4.5 * MINUTE, 2.25 * MINUTE], "days"),
    "colon between terms": ("run_seconds", ["4m:07s", "1h:00m"], [247, 3600], "seconds"),
    "days and a clock": ("v", ["2d 06:00", "1 day 12:00"], [2.25, 1.5], "days"),
    "power in a denominator": ("v", ["23.9 kg/m2", "25 kg/m²", "31.5 kg/m2"], [23.9, 25, 31.5], "kg/m²"),
    "timedelta": ("v", ["0 days 06:00:00", "1 day, 12:00:00"], [0.25, 1.5], "days"),
    "mixed fractions": ("v", ["2 3/4", "1/2", "3", "1-1/8", "-2 1/2"], [2.75, 0.5, 3, 1.125, -2.5], None),
    "Unicode fractions": ("v", ["2¾", "½", "1 ⅛", "4", "3⁄4"], [2.75, 0.5, 1.125, 4, 0.75], None),
    "fractions with a unit": ("v", ["2 3/4 in", "½ in", "3 in"], [2.75, 0.5, 3], "in"),
    "unit that Pint lacks": ("v", ["1 room", "3 rooms", "4 rooms"], [1, 3, 4], "rooms"),
    "unit of two words": ("v", ["18 years old", "40 years old", "65 years old"], [18, 40, 65], "years old"),
    "bracketed signs": ("v", ["12.50 (dr)", "3.25 (cr)", "1.50 USD DR"], [-12.5, 3.25, -1.5], "CR/DR"),
    "rate": ("v", ["$12.50/hr", "$15/hr", "$9.75/hr"], [12.5, 15, 9.75], "$ /hr"),
    "credit and debit": ("v", ["1,765.96 DR", "$20.50 CR", "3.10dr", "0.00"], [-1765.96, 20.5, -3.1, 0], "CR/DR"),
    "debit alone": ("v", ["$12.50", "$3.25 Dr", "$7.00"], [12.5, -3.25, 7], "CR/DR"),
    "leading signs": ("v", ["DR 12.50", "CR 3.25"], [-12.5, 3.25], "CR/DR"),
    "Soll and Haben": ("v", ["12,50 S", "1.003,25 H"], [-12.5, 1003.25], "H/S"),
    "hemispheres": ("v", ["40.7° N", "33.9°S", "1.5 N"], [40.7, -33.9, 1.5], "N/S"),
}  # fmt: skip


@pytest.mark.parametrize(("name", "cells", "values", "unit"), QUANTITIES.values(), ids=QUANTITIES)
def test_quantities_are_numbers_in_one_unit(read, name, cells, values, unit):
    result = read(column(*cells * 3, name=name))
    assert result.values[name] == pytest.approx(values * 3, rel=1e-14, abs=1e-13)
    assert (result.table.columns[name].unit, result.predictors("other")) == (unit, (name,))


def test_conversion_is_exact_and_in_the_ledger(read):
    result = read(column("1.1 kg", "820 g", "0.07 kg", name="mass_g"))
    assert result.numbers("mass_g") == [1100, 820, 70]
    decision = result.decision("converted")
    assert (decision.value, decision.count, decision.examples) == ("g", 2, ("1.1 kg", "0.07 kg"))


def test_blocks_with_different_units_agree(read, small_blocks):
    grams, kilograms = range(100, 300), range(1, 400)
    result = read(column(*(f"{n} g" for n in grams), *(f"{n} kg" for n in kilograms)))
    assert result.numbers("v") == [*(n / 1000 for n in grams), *kilograms]


def test_m_beside_years_is_a_month(read):
    months = range(3, 40)
    assert read(column(*(f"{n // 12}y {n % 12}m".removeprefix("0y ") for n in months))).numbers("v") == list(months)


def test_many_values_with_a_joined_unit_are_numbers(read):
    assert read(column(*(f"{n}s" for n in range(30)))).values["v"] == list(range(30))


@pytest.mark.parametrize(
    "templates",
    [
        ("{} kg", "{} km"),
        ("{} kg", "{} g", "{}"),
        ("{} gal", "{} L"),
        ("{}.50 CR", "{}.25"),
        ("${}", "€{}"),
        ("${}/hr", "${},000/yr"),
        ("{}%", "{} bps"),
        ("{} Std 5 Min",),
        ("1m{}",),
        ("{}.5", "{}.7", "0.{} U"),
        ("~{}",),
        ("{}.5 ± 0.2",),
        ("{}.5", "▲{}.5"),
        ("{} kg", "{} kg", "<{} kg"),
        ("{}-60 kg",),
        ("{}h-50h",),
        ("kg {}.5",),
        ("{}", "1{}", "10-12"),
        ("${},000 - $50,000",),
        ("3:{} min",),
        ("5.{} l/100km",),
        ("{} kW (90 PS)",),
        ("{} (12.5%)",),
        ("4.{}/5",),
        ("4.{} x 10^4",),
        ("{}¢", "$1.{}"),
        ("1.{}", "2.{}", "4{} g"),
    ],
)
def test_ambiguous_quantities_stop_the_run(read, templates):
    result = read(column(*(template.format(n) for n in range(10, 40) for template in templates)))
    assert result.predictors("other") == ("v",)
    with pytest.raises(InputError, match="Column 'v'"):
        _ = result.values


def test_written_unit_resolves_bare_numbers_and_signs(read):
    assert read(column("1 kg", "20 g", "5"), columns={"v": {"written_unit": "g"}}).numbers("v") == [1000, 20, 5]
    assert read(column("1.5 CR", "2.5"), columns={"v": {"written_unit": "DR/CR"}}).numbers("v") == [-1.5, 2.5]


@pytest.mark.parametrize(
    "cells",
    [
        ("1st", "2nd", "3rd"),
        ("2WD", "4WD"),
        ("1 Low", "2 Medium", "3 High"),
        ("3 Series", "5 Series", "7 Series"),
        ("1980s", "1990s", "2000s"),
        ("12C", "12D", "14C"),
        ("3/15", "4/20", "1/2"),
        ("120/80", "130/85"),
        ("9 am", "1 pm"),
        ("0", "1", "2", "3-4"),
        ("500g-1kg", "1kg-2kg", "2kg-5kg"),
        ("placebo", "10 mg", "20 mg"),
    ],
)
def test_labels_with_numbers_stay_labels(read, cells):
    assert read(column(*cells * 5)).values["v"] == list(cells * 5)


def test_many_years_with_seasons_stay_labels(read):
    cells = [f"{year} {season}" for year in range(2000, 2020) for season in ("Spring", "Fall", "Fall")] * 2
    assert read(column(*cells)).values["v"] == cells


def test_bands_are_in_the_ledger(read):
    assert read(column(*["6 months", "1 year", "2 years"] * 5)).decision("codes").value == "bands"


def test_new_rows_are_converted_to_the_training_unit(read):
    like = read(column("1 kg", "2 kg", "300 g")).table.columns
    assert read(column("500 g", "250 g", "3"), like=like).numbers("v") == [0.5, 0.25, 3]
    with pytest.raises(InputError, match="is in km, which cannot be converted to kg"):
        read(column("5 km", "7 km"), like=like).numbers("v")
    assert read(column("45m"), like={"v": replace(like["v"], unit="days")}).numbers("v") == [45 / 1440]
    assert read(column("$5.50", "2.25 DR"), like={"v": replace(like["v"], unit="CR/DR")}).numbers("v") == [5.5, -2.25]


@pytest.mark.parametrize(
    "word",
    [
        "BLQ",
        "bdl",
        "BLOQ",
        "ND",
        "n.d.",
        "<LLOQ",
        "ULOQ",
        "TNTC",
        "trace",
        "Not detected",
        "below detection limit",
        "neg",
        "nil",
        "none",
        "<",
        "LT 0.5",
    ],
)
@pytest.mark.parametrize("options", [{}, {"target": "v"}])
def test_censoring_words_stop_the_run(read, word, options):
    text = column(*(n / 4 for n in range(10, 50)), *[word] * 15)
    with pytest.raises(InputError, match=f"Column 'v'.*'{word}', in 15 cells.*bias"):
        read(text, **options).numbers("v")
    assert read(text, columns={"v": {"missing": [word]}}, **options).numbers("v").count(None) == 15


@pytest.mark.parametrize("word", ["refused", "Don't know", "not measured", "n/a", "None", "TBD"])
def test_nonresponse_words_are_missing(read, word):
    assert read(column(*range(10, 50), *[word] * 15)).numbers("v") == [*range(10, 50), *[None] * 15]


def test_ordinary_file_does_not_import_pint(tmp_path):
    (tmp_path / "data.csv").write_text("a,b,c,d,e\n" + "".join(f"{n}.5,${n},S{n},{n}th,{n}%\n" for n in range(4, 20)))
    code = """
import sys
from leastwise.data.read import read_table
from leastwise.engine.runner import open_runner
from leastwise.settings import Settings
with open_runner() as runner:
    read_table(None, Settings.parse({"source": sys.argv[1]}), runner)
sys.exit("pint" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "data.csv"], check=True)


@pytest.mark.parametrize(("name", "template"), [("Height (ft)", "{}-{}"), ("gestationalAge", "3{}+{}")])
def test_number_pairs_under_measurement_name_stop_the_run(read, name, template):
    cells = [template.format(major, minor) for major in (4, 5, 6) for minor in range(7)] * 3
    assert read(column(*cells, name="plot")).values["plot"] == cells
    with pytest.raises(InputError, match="numbers with more than a unit"):
        read(column(*cells, name=name)).numbers(name)


@pytest.mark.parametrize(
    "template", ["{}-{}", "{} to {} years", "${},000 - ${},999", "{}-{} kg", "{}kg-{}kg", "{} a {} años", "{}_{}"]
)
def test_many_bands_stay_labels(read, template):
    cells = [template.format(low, low + 4) for low in range(5, 90, 5)] * 3 + ["90 or more"]
    assert read(column(*cells, name="age")).values["age"] == cells


def test_bare_numbers_take_the_unit_of_adjoining_values(read):
    assert read(column("72", "80.5", "91 kg", "68")).numbers("v") == [72, 80.5, 91, 68]
    assert read(column("1.8", "2.5", "450 g", name="mass_kg")).numbers("mass_kg") == [1.8, 2.5, 0.45]
