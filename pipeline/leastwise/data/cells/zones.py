"""Finds the UTC offsets that time zone names stand for, in the IANA database."""

import functools
from collections import Counter
from collections.abc import Collection
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from leastwise.arrays import Floats
from leastwise.data.sources.arrow import from_numpy, to_days

SAMPLE_YEARS = (1985, 2005, 2025)
SYNONYMS = frozendict(MEZ="CET", MESZ="CEST", MET="CET", MEST="CEST")
MIN_MAJORITY = 0.75  # of the zones that use an abbreviation


def resolve_abbreviations(names: Collection[str]) -> dict[str, float]:
    """Return the offset in days of each of `names`, such as CEST, that the database determines.

    IST is +01:00 beside GMT and +02:00 beside IDT, so the zones that use most of `names` decide.
    """
    canonical = {name: SYNONYMS.get(name, name) for name in names}
    offsets = {}
    for name, key in canonical.items():
        zones = [zone for zone in _list_zone_abbreviations() if key in zone]
        overlaps = [len(zone.keys() & canonical.values()) for zone in zones]
        votes = Counter(zone[key] for zone, overlap in zip(zones, overlaps, strict=True) if overlap == max(overlaps))
        for offset, count in votes.most_common(1):
            if count >= MIN_MAJORITY * votes.total():
                offsets[name] = offset
    return offsets


def compute_zone_offsets(zone: str, local_days: Floats) -> Floats:
    """Return the offset in days of `zone`, such as Europe/Berlin, at `local_days`, or NaN if there is no such zone.

    A local time that occurs twice is taken as the first.
    """
    seconds = from_numpy(np.rint(np.nan_to_num(local_days) * 86_400).astype(np.int64)).cast(pa.timestamp("s"))
    try:
        instants = pc.assume_timezone(seconds, zone, ambiguous="earliest", nonexistent="latest")
    except pa.ArrowInvalid:
        return np.full(len(local_days), np.nan)
    return np.round((to_days(seconds) - to_days(instants)) * 86_400) / 86_400


@functools.cache
def _list_zone_abbreviations() -> list[dict[str, float]]:
    """Return, for each zone, the latest offset in days of each abbreviation that it uses."""
    instants = [datetime(year, month, 15, tzinfo=UTC) for year in SAMPLE_YEARS for month in (1, 7)]
    zones = (ZoneInfo(key) for key in sorted(available_timezones() - {"localtime"}))
    local_times = ([instant.astimezone(zone) for instant in instants] for zone in zones)
    day = timedelta(days=1)
    return [{str(time.tzname()): (time.utcoffset() or timedelta()) / day for time in times} for times in local_times]
