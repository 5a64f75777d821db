"""The user's own code in the sweep, and the columns' types, for trimtab and its peers alike."""

import os
import re
from collections.abc import Iterable
from typing import Any

WORD = re.compile(r"\w+", re.ASCII)
COLLECTED = ["o_orderkey", "o_orderdate", "o_clerk"]
FRAMED = ["l_partkey", "l_linenumber"]

#: Of the columns of CSV and JSON Lines. All others are text.
TYPES = {
    "lineitem": dict.fromkeys(["l_orderkey", "l_partkey", "l_suppkey", "l_linenumber"], "int")
    | dict.fromkeys(["l_quantity", "l_extendedprice", "l_discount", "l_tax"], "float")
    | dict.fromkeys(["l_shipdate", "l_commitdate", "l_receiptdate"], "date"),
    "orders": dict.fromkeys(["o_orderkey", "o_custkey", "o_shippriority"], "int")
    | {"o_totalprice": "float", "o_orderdate": "date"},
    "flights": {"distance": "int"},
}

# Ranks are whole millionths, so that the order of a sum does not matter.
ROUNDS, FIRST_RANK, BASE_RANK = 5, 1_000_000, 150_000


def is_late(flight: dict[str, str]) -> bool:
    return flight["arr_delay"] != "NA" and int(flight["arr_delay"]) > 60


def words_in(data: str, name: str) -> set[str]:
    with open(os.path.join(data, name)) as file:
        return set(WORD.findall(file.read()))


def spread(key: str, flights: Any) -> tuple[str, int]:
    """Of a frame of pandas or Polars."""
    return key, int(flights["distance"].max() - flights["distance"].min())


def votes(page: str, linked: list[str], rank: int) -> list[tuple[str, int]]:
    vote = rank * 85 // 100 // len(linked)
    return [(page, BASE_RANK), *((target, vote) for target in linked)]


def save(rows: Iterable[Iterable[object]], output: str) -> None:
    with open(output, "w") as file:
        file.writelines("\t".join(map(str, row)) + "\n" for row in rows)
