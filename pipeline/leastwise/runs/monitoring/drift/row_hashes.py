"""Row identification by content hash, independent of the position in the file."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Literal, Self

import numpy as np

from leastwise.arrays import Floats
from leastwise.data.rows import Rows
from leastwise.diagnostics.duplicates import MAX_HASHES, Hashes, get_hashed_columns, hash_rows, sample_hashes
from leastwise.results.changes import RowTurnover
from leastwise.sample.model_matrix import Batch, ModelMatrix
from leastwise.sample.usable import CLUSTER

MAX_STORED_HASHES = min(250_000, MAX_HASHES)
MAX_DUPLICATE_FRACTION = 0.02  # Beyond it, equal hashes may well be different rows.
MAX_HASH_VALUE = 2**64 - 1


@dataclass(frozen=True)
class RowHashSample:
    """The sorted row hashes up to `limit`. Inclusion depends only on content, so two runs sample the same rows."""

    columns: tuple[str, ...]
    seed: int | None  # of the hashes of cluster labels
    row_count: int
    limit: int
    hashes: Hashes

    @classmethod
    def from_chunks(cls, model_matrix: ModelMatrix, chunks: Iterable[Hashes], columns: Sequence[str] = ()) -> Self:
        """Merge `chunks` from `sample_hashes`. `columns` defaults to those that the residual pass hashes."""
        columns = columns or get_hashed_columns(model_matrix.plan)
        limit = min(MAX_HASH_VALUE, 2**64 * MAX_STORED_HASHES // model_matrix.row_count - 1)
        # Duplicate rows are sampled together, so the count needs its own bound.
        hashes = np.sort(np.concatenate([chunk[chunk <= limit] for chunk in chunks]))
        if len(hashes) > 2 * MAX_STORED_HASHES:
            limit = max(0, int(hashes[2 * MAX_STORED_HASHES]) - 1)
        seed = model_matrix.plan.seed if CLUSTER in columns else None
        hashes = hashes[hashes <= limit][: 2 * MAX_STORED_HASHES]
        return cls(tuple(columns), seed, model_matrix.row_count, limit, hashes)

    def rehash_columns(self, columns: tuple[str, ...], model_matrix: ModelMatrix) -> RowHashSample:
        """Rehash `model_matrix` over `columns`, if they are a proper subset of this sample's."""
        if columns == self.columns or not set(columns) <= set(self.columns):
            return self
        hash_batch = partial(_hash_batch, list(columns), model_matrix.row_count)
        return self.from_chunks(model_matrix, model_matrix.reduce(hash_batch, "Recognising rows"), columns)

    def align_columns(self, columns: tuple[str, ...], model_matrix: ModelMatrix) -> RowHashSample:
        """Rehash over `columns` if they lack only a cluster that is also a predictor, so that runs stay comparable."""
        is_redundant = model_matrix.sampling_design.cluster in model_matrix.plan.specification.categories
        lacks_only_cluster = self.columns == (*columns, CLUSTER)
        return self.rehash_columns(columns, model_matrix) if is_redundant and lacks_only_cluster else self

    def to_bytes(self) -> bytes:
        """Return a JSON header line, followed by the hashes as little-endian 64-bit integers."""
        header = {"columns": self.columns, "seed": self.seed, "rows": self.row_count, "limit": self.limit}
        return json.dumps(header).encode() + b"\n" + self.hashes.astype("<u8").tobytes()

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Parse `content`, as written by `to_bytes`."""
        line, _, hashes = content.partition(b"\n")
        header = json.loads(line)
        values = np.frombuffer(hashes, "<u8")
        return cls(tuple(header["columns"]), header["seed"], header["rows"], header["limit"], values)


def _hash_batch(columns: list[str], row_count: int, batch: Batch) -> tuple[Hashes]:
    return (sample_hashes(hash_rows(batch.rows, columns), row_count),)


@dataclass(frozen=True)
class RowDiff:
    """The rows of a run that an earlier run did not have."""

    turnover: RowTurnover
    columns: tuple[str, ...] = ()
    hashes: Hashes | None = None  # of the sampled new rows; None if every row counts as new
    fractions: Floats | None = None  # for each hash, the fraction of its duplicates that are new

    def weigh_rows(self, rows: Rows) -> Floats:
        """Return 1 for a new row, 0 for a shared one, and a fraction for duplicates of which only some are new."""
        if self.hashes is None or self.fractions is None or not len(self.hashes):
            return np.full(len(rows), float(self.hashes is None))
        hashes = hash_rows(rows, list(self.columns))
        indices = np.minimum(np.searchsorted(self.hashes, hashes), len(self.hashes) - 1)
        return np.where(self.hashes[indices] == hashes, self.fractions[indices], 0.0)


def find_new_rows(before: RowHashSample, after: RowHashSample) -> RowDiff:
    """Match the hashes of `after` against `before`. If they are not comparable, every row counts as new."""
    old_count, new_count = before.row_count, after.row_count
    unknown = RowDiff(RowTurnover("unknown", old_count, new_count, new_count, old_count))
    limit = min(before.limit, after.limit)
    old, new = (sample.hashes[sample.hashes <= limit] for sample in (before, after))
    if (before.columns, before.seed) != (after.columns, after.seed) or not (len(old) and len(new)):
        return unknown
    distinct, counts = np.unique(new, return_counts=True)
    extra = np.maximum(0, counts - (np.searchsorted(old, distinct, "right") - np.searchsorted(old, distinct)))
    matched = len(new) - int(extra.sum())
    method: Literal["exactly", "sampled"] = "exactly" if limit == MAX_HASH_VALUE else "sampled"
    if not matched:
        return RowDiff(RowTurnover(method, old_count, new_count, new_count, old_count))
    if matched < len(old) and np.count_nonzero(old[1:] == old[:-1]) > MAX_DUPLICATE_FRACTION * len(old):
        return unknown
    # Where the sample shows that no row was dropped, or none added, the two sizes give the counts exactly.
    shared = new_count if matched == len(new) < len(old) else round(old_count * matched / len(old))
    shared = min(shared, old_count, new_count - int(extra.sum()))
    turnover = RowTurnover(method, old_count, new_count, new_count - shared, old_count - shared)
    return RowDiff(turnover, after.columns, distinct[extra > 0], (extra / counts)[extra > 0])
