"""Ranks pages by their links: pagerank.py INPUT OUTPUT.

Reads `from TAB to`, and writes `page TAB rank`, best first. The links are shuffled once, and each
round joins them where they lie.
"""

import sys
from collections.abc import Iterable, Iterator

import trimtab

ROUNDS, DAMPING = 10, 0.85


def ends(link: dict[str, str]) -> Iterator[tuple[str, str | None]]:
    yield link["from"], link["to"]
    yield link["to"], None


def targets(page: str, found: Iterable[str | None]) -> tuple[str, list[str]]:
    return page, [target for target in found if target is not None]


def votes(row: tuple[str, list[str], float]) -> Iterator[tuple[str, float]]:
    page, linked, rank = row
    yield page, 1 - DAMPING
    for target in linked:
        yield target, DAMPING * rank / len(linked)


source, output = sys.argv[1:]
links = trimtab.read(source, "tsv", names=["from", "to"]).group_pairs(ends)
graph = links.reduce(targets).group_pairs().persist()
ranks = graph.reduce(lambda page, _: (page, 1.0))
for _ in range(ROUNDS):
    ranks = graph.join(ranks.group_pairs()).group_pairs(votes).sum().persist()
ranks.sort(lambda pair: (-pair[1], pair[0])).write_tsv(output, header=False)
