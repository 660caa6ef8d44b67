import bz2
import csv
import gzip
import io
import lzma
import random
import zipfile
from compression import zstd

import pandas as pd
import pytest

from data.sources.support import CSV, GROUP, LINES, VALUES, X, Y
from leastwise.data.sources.encodings import detect_encoding
from leastwise.errors import InputError

MISDETECTED = pytest.mark.xfail(reason="chardet chooses another code page: see docs/sources.md", strict=True)
DIALECTS = {
    "semicolons": CSV.replace(",", ";"),
    "tabs": CSV.replace(",", "\t"),
    "bars": CSV.replace(",", "|"),
    "aligned with spaces": "".join(f"  {line.replace(',', '   ')} \n" for line in LINES),
    "numpy": "# " + CSV,
    "numpy with spaces": "# " + CSV.replace(",", " "),
    "sep line": "sep=:\n" + CSV.replace(",", ":"),
    "windows": CSV.replace("\n", "\r\n"),
    "old mac": CSV.replace("\n", "\r"),
    "doubled returns": CSV.replace("\n", "\r\r\n"),
    "mixed line ends": CSV.replace("\n", "\r\n", 3),
    "no final line end": CSV.rstrip(),
    "blank tail": CSV + "\n \n\r\n\x1a",
    "code fence": f"```csv\n{CSV}```\n",
    "null tail": CSV + "\0" * 30,
    "byte order mark": "\ufeff" + CSV,
    "trailing separators": CSV.replace("\n", ",\n"),
    "trailing separators in the body": LINES[0] + "\n" + ",\n".join(LINES[1:]) + ",\n",
    "trailing separators in the header": CSV.replace("\n", ",,\n", 1),
    "leading separators": "".join(f",{line}\n" for line in LINES),
    "all quoted": "".join('"' + line.replace(",", '","') + '"\n' for line in LINES),
    "spaces after separators": CSV.replace(",", ", "),
    "spaces before quotes": "".join('"' + line.replace(",", '", "') + '"\n' for line in LINES),
    "decimal commas": CSV.replace(",", ";").replace(".", ","),
}


@pytest.mark.parametrize("text", DIALECTS.values(), ids=DIALECTS)
def test_dialects_give_same_table(read, text):
    result = read(text)
    assert result.values == VALUES
    assert result.table.rows_read == 6


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("utf-8", ["Zürich", "北京"]),
        ("utf-8-sig", ["Zürich", "北京"]),
        ("utf-16", ["Zürich", "北京"]),
        ("utf-16-le", ["north", "south"]),
        ("utf-16-le", ["север", "юг"]),
        ("utf-16-be", ["Zürich", "Genève"]),
        ("cp1252", ["Zürich", "Genève"]),
        ("utf-32", ["Zürich", "北京"]),
        ("gb18030", ["上海地区", "北京地区"]),
        ("gb18030", ["男", "女"]),
        ("cp1250", ["Śląskie", "Małopolskie"]),
        ("cp1251", ["север", "юг"]),
        ("cp1253", ["Αθήνα", "Πάτρα"]),
        ("cp1254", ["Kadın", "Erkek"]),
        ("cp932", ["男性", "女性"]),
        ("cp949", ["서울", "부산"]),
    ],
)
def test_encoding_detected(read, encoding, labels):
    result = read(CSV.replace("north", labels[0]).replace("south", labels[1]).encode(encoding))
    assert result.values == VALUES | {"group": labels * 3}
    assert encoding.startswith(result.decision("encoding").value)


def test_mac_roman_requires_encoding_setting(read):
    data = CSV.replace("north", "Zürich").replace("south", "Genève").encode("mac_roman")
    with pytest.raises(InputError, match=r"too little text.*--encoding"):
        read(data)
    assert read(data, encoding="mac_roman").labels("group")[:2] == ["Zürich", "Genève"]


def test_utf8_character_split_at_end_of_head():
    assert detect_encoding("data.csv", "city\n北京".encode()[:-1]) == "utf-8"


def test_encoding_setting(read):
    data = CSV.replace("north", "север").encode("cp1251")
    assert read(data, encoding="cp1251").labels("group")[0] == "север"
    with pytest.raises(InputError, match=r"not valid utf-8 text.*--encoding"):
        read(data, encoding="utf-8")
    with pytest.raises(InputError, match="Unknown encoding"):
        read(data, encoding="klingon")


def compress_zip(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("folder/data.csv", data)
    return buffer.getvalue()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("compress", [gzip.compress, bz2.compress, lzma.compress, zstd.compress, compress_zip])
def test_compressed_files(read, small_blocks, compress, encoding):
    data = compress((CSV + "\n".join(LINES[1:] * 49)).encode(encoding))
    assert read(data).numbers("y") == Y * 50
    with pytest.raises(InputError, match="truncated"):
        read(data[:-20])


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
def test_quoted_line_breaks_across_blocks(read, small_blocks, ending):
    notes = [f'first{ending}1,2,{n}{ending}said ""so""' + "." * (n % 37) for n in range(200)]
    result = read(ending.join(["n,note,y", *(f'{n},"{note}",{2 * n}' for n, note in enumerate(notes))]))
    assert len(result.table.raw_blocks) > 10
    assert result.numbers("y") == list(range(0, 400, 2))
    assert result.labels("note")[0] == 'first 1,2,0 said "so"'
    assert result.decision("line_breaks").count == 200


def test_inch_marks_not_parsed_as_quotes(read, small_blocks):
    result = read("size,y\n" + "".join(f'pipe {n % 3}",{n}\n' for n in range(301)))
    assert result.numbers("y") == list(range(301))
    assert result.labels("size")[:2] == ['pipe 0"', 'pipe 1"']


@pytest.mark.parametrize("opened", [{3}, {2, 5}, {6}])
def test_unclosed_quote_rejected(read, opened):
    text = "\n".join(line.replace(",", ',"', 1) if index in opened else line for index, line in enumerate(LINES))
    with pytest.raises(InputError, match=rf"Row {min(opened)} under the header of data.csv .*(quote|truncated)"):
        read(text)
    assert read(text, quotes=False).numbers("y") == Y


def test_omitted_trailing_cells_are_missing(read):
    result = read("\n".join([f"{LINES[0]},note", f"{LINES[1]},checked", *LINES[2:]]))
    assert result.values == VALUES | {"note": ["checked", *[None] * 5]}
    assert result.decision("short_rows").rows == (2, 3, 4, 5, 6)


def test_isolated_short_row_is_all_missing(read):
    result = read("x,z,y\n1,2,3\n4,6\n7,8,9\n3,1,4\n")
    assert result.values == {"x": [1, None, 7, 3], "z": [2, None, 8, 1], "y": [3, None, 9, 4]}
    assert result.decision("broken_rows").rows == (2,)


def test_long_row_rejected_unless_excluded(read):
    text = CSV.replace("3.0,north", "3,0,north")
    with pytest.raises(InputError, match=r"Row 3 under the header of data.csv has more fields.*--exclude '3: reason'"):
        read(text)
    assert read(text, exclude=["3: broken"]).numbers("y") == [10, 21, None, *Y[3:]]


def test_unquoted_decimal_commas_rejected(read):
    with pytest.raises(InputError, match="more fields"):
        read("name,score\nAnn,12,5\nBob,13,25\nCy,9,75\n")


def test_truncated_last_line_rejected(read):
    with pytest.raises(InputError, match=r"Row 6 .* 2 of its 3 fields.*truncated"):
        read(CSV[:-6])
    with pytest.raises(InputError, match="truncated"):
        read("group,y\nnorth,1\nsouth,2\nnor")


def test_footnote_not_treated_as_truncation(read):
    assert read(CSV + "Source: sales, stock, costs, and staff").numbers("y") == [*Y, None]


def test_space_separator_keeps_column_alignment(read):
    with pytest.raises(InputError, match="4 names above 3 columns"):
        read(CSV.replace(",", " ").replace("x", "dose x"), target="y")
    assert read("a b c\n1 2 3\n4   6\n7   9\n1   2\n2 5 8\n3 1 4\n5 9 2\n1 4 1\n").numbers("b")[:3] == [2, None, None]


def test_r_row_names(read):
    result = read('"x" "y"\n' + "".join(f'"{n}" {x} {y}\n' for n, (x, y) in enumerate(zip(X, Y, strict=True), 1)))
    assert (result.numbers("x"), result.predictors("y")) == (X, ("x",))


def test_single_column(read):
    assert read("Years Experience\n1.5\n2\n").values == {"Years Experience": [1.5, 2]}
    assert read("city\nNew York\nSan Jose\n", features="city").values == {"city": ["New York", "San Jose"]}
    assert read("x\n1,5\n2,25\n", features="x").values == {"x": [1.5, 2.25]}


def test_separator_characters_inside_cells(read):
    assert read(CSV.replace("th", "th|a|b;c")).labels("group") == [f"{group}|a|b;c" for group in GROUP]
    assert read("x, in m;y, in kg\n1,5;2,5\n2,5;3,25\n").values == {"x, in m": [1.5, 2.5], "y, in kg": [2.5, 3.25]}


def test_separator_setting(read):
    assert read(CSV.replace(",", "~"), separator="~").values == VALUES
    with pytest.raises(InputError, match="one ASCII character"):
        read(CSV, separator="::")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\n \n", "is empty"),
        (b"x,y\n", "no rows"),
        (b"x,y", "no rows"),
        (b"x,y\n,\n,\n", "no rows"),
        (bytes(range(256)) * 8, "binary"),
        (b"\x89PNG\r\n\x1a\n" + bytes(200), "binary"),
        (b"<!DOCTYPE html><p>Not found", "web page"),
        (b"PAR1\x15\x04\x15", "truncated"),
        (b"PK\x03\x04\x14", "truncated"),
        (b"x,y\n1,2\n3," + b"a" * 200_000 + b"\n5,6\n", "Row 2 .* more than 131,072 bytes"),
        (b"a" * 200_000, "not a table"),
        (b",".join(b"c%d" % n for n in range(20_001)) + b"\n" + b"1," * 20_000 + b"1\n", "limit is 20,000"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_invalid_file_messages(read, content, cause):
    with pytest.raises(InputError, match=cause) as raised:
        read(content)
    assert "data.csv" in str(raised.value)


def test_modified_file_rejected_on_reread(read, tmp_path, runner):
    (block,) = read(CSV).table.select_columns(["x"], [], runner)
    (tmp_path / "data.csv").write_text(CSV[:30])
    with pytest.raises(InputError, match="changed while"):
        block.read_cells()


@pytest.mark.parametrize(
    "note",
    [
        "Source: ONS, 2020, table 3, page 4\n",
        "Notes:a,1,2,3\n",
        "Taken from ONS, 2020, table 3, 4",
        "Source: ONS, 2020",
    ],
)
def test_trailing_note_with_commas(read, note):
    result = read(CSV + note)
    assert (result.numbers("y"), result.decision("broken_rows").rows) == ([*Y, None], (7,))


@pytest.mark.parametrize("escapes", [False, True])
@pytest.mark.parametrize("seed", range(10))
def test_doubled_and_escaped_quotes(read, small_blocks, seed, escapes):
    choose = random.Random(seed).choice
    notes = ["plain"] * 40 + [
        choose(['27" screen', 'screen 27"', '27", grey', 'a "b", c', '"', 'C:\\dir "x"']) for _ in range(40)
    ]
    notes += ["C:\\dir\\", 'a \\"b'] * (not escapes)
    style = {"doublequote": False, "escapechar": "\\"} if escapes else {}
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, **style).writerows(
        [("note", "y"), *zip(notes, range(99), strict=False)]
    )
    result = read(text.getvalue())
    assert (result.labels("note"), result.numbers("y")) == (notes, list(range(len(notes))))


HOUSES = {
    "city": ["New York", "San Jose", "Oslo", "Rio de Janeiro", "Oslo", "New York"],
    "floor area": [51.5, None, 7.25, 120, 88, 64],
    "price": [1200, 950, 80, 2400, None, 1310],
}
ALIGNED = """\
Prices of houses, by city

city            floor area  price
--------------  ----------  -----
New York        51.5        1,200
San Jose                    950
Oslo            7.25        80
Rio de Janeiro  120         2,400
Oslo            88
New York        64          1,310
"""


@pytest.mark.parametrize("index", [None, False, True])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_fixed_width_tables(read, index, ending):
    text = ALIGNED if index is None else pd.DataFrame(HOUSES).to_string(index=index, na_rep="") + "\n"
    result = read(text.replace("\n", ending), target="price")
    assert {name: result.values[name] for name in HOUSES} == HOUSES
    assert result.decisions("fixed_width")


def test_fixed_width_late_overflowing_cell(read):
    rows = [("New York", n % 7, n % 90) for n in range(700)] + [("Oslo", 123456789, 5), ("Oslo", 1, 2)]
    result = read("city        x     y\n" + "".join(f"{city:8} {x:4} {y:5}\n" for city, x, y in rows), target="y")
    assert (result.numbers("x"), result.numbers("y")) == ([row[1] for row in rows], [row[2] for row in rows])


def test_backslash_before_quote_and_separator(read):
    assert read('title,y\n"plain",1\n"14\\", grey",2\n').values == {"title": ["plain", '14", grey'], "y": [1, 2]}
    assert read('path,y\n"plain",1\n"C:\\",2\n"D:\\",3\n').labels("path") == ["plain", "C:\\", "D:\\"]


@pytest.mark.parametrize(
    ("encoding", "labels"),
    [
        ("cp1252", ["£", "5 €"]),
        ("cp1252", ["é"]),
        ("cp1252", ["Córdoba", "León"]),
        ("cp1252", ["España", "Málaga"]),
        ("cp1252", ["Zürich", "Bern"]),
        ("cp1250", ["Łódź", "Gdańsk"]),
        ("cp1254", ["İzmir", "Muğla", "Şile"]),
        pytest.param("cp1252", ["Città", "Forlì"], marks=MISDETECTED),
        pytest.param("cp1252", ["Genève", "Bern"], marks=MISDETECTED),
        pytest.param("cp1252", ["Århus", "Tromsø"], marks=MISDETECTED),
        pytest.param("cp1250", ["Plzeň", "Děčín"], marks=MISDETECTED),
    ],
)
def test_encoding_detected_from_few_labels(read, encoding, labels):
    text = "town,y\n" + "".join(f"{label},1\n" for label in labels)
    assert read(text.encode(encoding)).labels("town") == labels


@pytest.mark.parametrize(
    ("name", "cell_format"),
    [
        ("price", "£{}"),
        ("cost (£)", "{}"),
        ("price", "{} €"),
        ("temp °C", "{}"),
        ("area m²", "{}"),
        ("conc µg/L", "{}"),
    ],
)
def test_cp1252_symbols_decoded(read, name, cell_format):
    rows = (f"{shop},{cell_format.format(n)},{n}\n" for n, shop in enumerate(["north", "south"] * 40))
    text = f"shop,{name},units\n" + "".join(rows)
    result = read(text.encode("cp1252"))
    assert text.encode("cp1252").decode(result.decision("encoding").value) == text
    assert result.numbers(name) == list(range(80))


def test_english_text_does_not_outweigh_non_ascii_labels():
    labels = "İzmir,Muğla,Şile,Eskişehir,Diyarbakır"
    text = f"city,comment\n{labels}\n{csv.__doc__}"
    assert detect_encoding("data.csv", text.encode("cp1254")) == "cp1254"


@pytest.mark.parametrize("index", [False, True])
def test_fixed_width_two_word_labels(read, index):
    table = VALUES | {"group": ["New York", "San Jose"] * 3}
    result = read(pd.DataFrame(table)[["group", "x", "y"]].to_string(index=index), target="y")
    assert {name: result.values[name] for name in table} == table


@pytest.mark.parametrize("separator", ",;\t")
@pytest.mark.parametrize("quoting", [csv.QUOTE_ALL, csv.QUOTE_MINIMAL, csv.QUOTE_NONE])
def test_pandas_backslash_escapes(read, separator, quoting):
    table = VALUES | {"group": ['14" pipe', 'said "a, b; c"', '"Al" Ng', "C:\\d", "plain", 'ends"']}
    text = pd.DataFrame(table).to_csv(index=False, sep=separator, quoting=quoting, doublequote=False, escapechar="\\")
    assert read(text, target="y").values == table
