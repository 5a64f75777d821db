"""Draws docs/speed.svg from the table of jobs in docs/benchmarks.md."""

import math
from html import escape
from pathlib import Path
from typing import NamedTuple

DOCS = Path(__file__).resolve().parent.parent / "docs"
WIDTH, LEFT, RIGHT, TOP, ROW = 760, 180, 150, 44, 24
# A page's theme need not be the system's, so no colour depends on a media query. These have a
# contrast of about 4 to 1 on both white and near-black.
TEXT, BAR = "#737b85", "#2f81d6"


class Job(NamedTuple):
    workload: str
    peer: str
    ratio: float


def jobs(page: str) -> list[Job]:
    """The rows of the first table under the heading "Jobs", greatest ratio first."""
    paragraphs = page.split("\n## Jobs\n")[1].split("\n\n")
    table = next(paragraph for paragraph in paragraphs if paragraph.lstrip().startswith("|"))
    header, _, *rows = (
        [cell.strip(" `") for cell in line.split("|")] for line in table.strip().splitlines()
    )
    workload, peer, ratio = map(header.index, ["Workload", "Fastest peer", "Ratio"])
    found = (Job(row[workload], row[peer], float(row[ratio].partition("×")[0])) for row in rows)
    return sorted(found, key=lambda job: -job.ratio)


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y}" text-anchor="{anchor}">{escape(words)}</text>'


def chart(rows: list[Job]) -> str:
    """Bars on a logarithmic scale that start at 1×, so that a loss points the other way."""
    lowest = min(0, math.floor(math.log2(rows[-1].ratio)))
    highest = max(1, math.ceil(math.log2(rows[0].ratio)))
    bottom = TOP + ROW * len(rows)

    def x(ratio: float) -> float:
        return LEFT + (WIDTH - LEFT - RIGHT) * (math.log2(ratio) - lowest) / (highest - lowest)

    title = "Times as fast as the fastest peer (logarithmic scale)"
    shapes = [f'<g font-weight="bold">{text(LEFT, 24, title)}</g>']
    for tick in (2.0**power for power in range(lowest, highest + 1)):
        opacity = 1 if tick == 1 else 0.2
        shapes += [
            f'<path d="M{x(tick):.1f} {TOP - 4}V{bottom}" stroke="{TEXT}" opacity="{opacity}"/>',
            text(x(tick), bottom + 18, f"{tick:g}×", "middle"),
        ]
    for number, job in enumerate(rows):
        y = TOP + ROW * number
        start, end = sorted([x(1), x(job.ratio)])
        shapes += [
            text(LEFT - 10, y + 14, job.workload, "end"),
            f'<path d="M{start:.1f} {y + 9}H{end:.1f}" stroke="{BAR}" stroke-width="16"/>',
            text(end + 6, y + 14, f"{job.ratio:g}× ({job.peer})"),
        ]
    opening = (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{bottom + 30}"'
        f' role="img" font-family="sans-serif" font-size="14" fill="{TEXT}">'
    )
    return "\n".join([opening, f"<title>{title}</title>", *shapes, "</svg>\n"])


if __name__ == "__main__":
    page = (DOCS / "benchmarks.md").read_text(encoding="utf-8")
    (DOCS / "speed.svg").write_text(chart(jobs(page)), encoding="utf-8")
