import gc
import pickle
from dataclasses import replace

import numpy as np
import pytest

from data.sources.support import CSV, Read, column, make_reader
from leastwise.data import groups
from leastwise.data.groups import split_table
from leastwise.data.table import find_row_label_column
from leastwise.errors import InputError


def make_csv(**columns):
    return "\n".join([",".join(columns), *(",".join(map(str, row)) for row in zip(*columns.values(), strict=True))])


def test_default_predictors(read):
    n = range(30)
    result = read(
        make_csv(
            **{"Unnamed: 0": n},
            order_id=[1000 + 17 * i for i in n],
            name=[f"Ann {i}" for i in n],
            when=[f"2024-01-{i + 1:02}" for i in n],
            comment=[f"this is what customer {i} said to us" for i in n],
            remark=["checked" * (i < 3) for i in n],
            nothing=[""] * 30,
            same=[5] * 30,
            country=["UK"] * 30,
            day=n,
            week_no=n,
            store_id=[i % 4 for i in n],
            paid=[i * i for i in n],
            kind=["ab"[i % 2] for i in n],
        )
    )
    assert result.predictors("paid") == ("day", "week_no", "store_id", "kind")
    assert result.passed_over() == {
        "Unnamed: 0": "index",
        "order_id": "identifier",
        "name": "identifier",
        "when": "date",
        "comment": "text",
        "remark": "sparse",
        "nothing": "empty",
        "same": "constant",
        "country": "constant",
    }
    assert find_row_label_column(result.table) == "order_id"
    assert result.numbers("order_id")[:2] == [1000, 1017]


def test_blocks_cover_all_rows_and_keep_raw_cells(read, runner, small_blocks):
    cells = ["1.50", "error", "$3"] * 100
    blocks = read(column(*cells)).table.select_columns(["v"], ["v"], runner)
    numbers = np.concatenate([block.read_rows().row_numbers for block in blocks])
    assert numbers.tolist() == list(range(1, 301))
    assert all(
        block.row_span[1] - block.row_span[0] + 1 == block.row_count == len(block.read_rows()) for block in blocks
    )
    assert [cell for block in blocks for cell in block.read_cells()["v"].to_pylist()] == cells


def test_text_converted_once(read, runner, tmp_path):
    (block,) = read(CSV).table.select_columns(["x"], ["group", "y"], runner)
    (tmp_path / "data.csv").unlink()
    assert np.shares_memory(block.read_rows().numbers["x"], block.read_rows().numbers["x"])
    assert block.read_rows().labels["group"].count_levels() == {"north": 3, "south": 3}


def test_pickled_block_omits_rows_without_store(tmp_path, runner):
    remote = replace(runner, store=None)
    table = make_reader(tmp_path, remote)(column(*["1,5", "2,5"] * 5000)).table
    (block,) = table.select_columns(["v"], ["other"], remote)
    pickled = pickle.dumps(block)
    assert len(pickled) < 3000
    assert pickle.loads(pickled).read_rows().numbers["v"].sum() == 20_000


class TestLike:
    TRAINING = (
        "amount;when;shop;code;rate\n1,5;25/03/2024;North;007;5%\n2,5;26/03/2024;North;007;6%\n"
        "3000;27/03/2024;NA;010;7%\n"
    )

    @pytest.fixture
    def like(self, read):
        return read(self.TRAINING, columns={"shop": {"missing": []}}).table.columns

    def test_single_row_uses_training_styles(self, read, like):
        result = read("AMOUNT,when,shop,code\n1.234,01/02/2024,north.,7\n", like=like)
        assert result.values == {"AMOUNT": [1234], "when": [19754], "shop": ["North"], "code": ["007"]}

    def test_new_file_evidence_takes_precedence(self, read, like):
        result = read("amount,when,shop\n1.234,01/02/2024,NA\n0.5,01/31/2024,East\n", like=like)
        assert result.values == {"amount": [1.234, 0.5], "when": [19724, 19753], "shop": ["NA", "East"]}

    def test_unreadable_columns_are_missing(self, read, like):
        result = read("amount,when,shop\nsoon,later,\nno,never,\n", like=like)
        assert (result.numbers("amount"), result.numbers("when"), result.labels("shop")) == ([None] * 2,) * 3

    def test_percent_scale_change_rejected(self, read, like):
        assert read("rate\n0.05\n", like=like).numbers("rate") == [0.05]
        with pytest.raises(InputError, match="percent"):
            read("rate\n5\n", like=like).numbers("rate")


class TestSplit:
    TEXT = make_csv(
        site=[["b", "a", "", "B."][i % 3 if i else 3] for i in range(300)],
        x=[f'"{i},5"' for i in range(300)],
        flag=[i % 2 if i % 3 == 1 else 0 for i in range(300)],
    )

    def test_groups_keep_row_numbers_and_readings(self, read, runner, small_blocks):
        split = split_table(read(self.TEXT).table, "site", runner)
        assert list(split) == ["a", "b"]
        rows = np.concatenate([block.read_rows().row_numbers for block in split["b"].select_columns(["x"], [], runner)])
        assert rows.tolist() == list(range(1, 301, 3))
        assert Read(split["b"], runner).numbers("x") == [i + 0.5 for i in range(0, 300, 3)]
        decision = Read(split["a"], runner).decision("no_group")
        assert (decision.count, decision.rows[:2]) == (100, (3, 6))

    def test_column_constant_within_group_dropped(self, read, runner):
        split = split_table(read(self.TEXT).table, "site", runner)
        assert [Read(group, runner).predictors("site") for group in split.values()] == [("x", "flag"), ("x",)]

    def test_pickled_group_holds_only_its_rows(self, read, runner):
        split = split_table(read(column("rare", *["usual"] * 20_000)).table, "v", runner)
        pickled = pickle.dumps(split["rare"])
        assert len(pickled) < 5000
        assert Read(pickle.loads(pickled), runner).values == {"other": [0], "v": ["rare"]}

    def test_numeric_group_order_and_group_limit(self, read, runner, monkeypatch):
        table = read(column(10, 9, 10.5)).table
        assert list(split_table(table, "v", runner)) == ["9", "10", "10.5"]
        monkeypatch.setattr(groups, "MAX_GROUPS", 2)
        with pytest.raises(InputError, match="more than 2 groups"):
            split_table(table, "v", runner)


def test_restarted_indexes_and_reference_numbers_not_predictors(read):
    gaps = [1000 + n * 37 % 101 for n in range(30)]
    names = ("order_no", "Invoice Number", "OrderNumber", "number_of_rooms", "atomic_number", "week_no")
    result = read(make_csv(**{"": [*range(18), *range(12)]}, **dict.fromkeys(names, gaps)))
    assert result.passed_over() == {"column_1": "index", **dict.fromkeys(names[:3], "identifier")}


def test_head_returns_first_block(read, runner, small_blocks):
    table = read(column(*["01/02/2024"] * 300)).table
    head = Read(table.take_first_block(), runner).numbers("other")
    assert 0 < len(head) < 300 and head == Read(table, runner).numbers("other")[: len(head)]
    assert table.get_selection_error("other", as_labels=True) is None
    assert "--date-order" in table.get_selection_error("v", as_labels=True)


def test_counter_is_index_only_by_name(read):
    indexes, quantities = ("No.", "S.No", "row number", "Sample #"), ("carbon number", "dose_no", "shell number")
    result = read(make_csv(**dict.fromkeys(indexes + quantities, range(1, 21))))
    assert (result.passed_over(), result.predictors()) == (dict.fromkeys(indexes, "index"), quantities)


def test_named_label_columns_not_reparsed(read, runner, tmp_path):
    row_count = 12_000
    table = read(
        make_csv(key=[f"S{n}" for n in range(row_count)], firm=[n % 70 or "" for n in range(row_count)]),
        features="key,firm",
    ).table
    (tmp_path / "data.csv").unlink()
    result = Read(table, runner)
    assert (result.labels("key")[-1], result.labels("firm")[:3]) == (f"S{row_count - 1}", [None, "1", "2"])


def test_block_rows_creates_no_reference_cycles(read, runner):
    """The command line seldom collects, so a reference cycle would hold every block in memory."""
    (block,) = read(CSV).table.select_columns(["x"], ["group", "y"], runner)
    block.read_rows()
    while gc.collect():  # The finalizers of other tests' garbage can release further cycles.
        pass
    block.read_rows()
    assert gc.collect() == 0
