"""An ordinary mrjob job of two steps, which knows nothing of trimtab: the three commonest words."""

from collections.abc import Iterator

from mrjob.job import MRJob
from mrjob.step import MRStep


class TopWords(MRJob):  # type: ignore[misc]
    def steps(self) -> list[MRStep]:
        return [
            MRStep(mapper=self.words, combiner=self.add, reducer=self.total),
            MRStep(reducer=self.top),
        ]

    def words(self, _: None, line: str) -> Iterator[tuple[str, int]]:
        for word in line.split():
            yield word, 1

    def add(self, word: str, counts: Iterator[int]) -> Iterator[tuple[str, int]]:
        yield word, sum(counts)

    def total(self, word: str, counts: Iterator[int]) -> Iterator[tuple[None, tuple[int, str]]]:
        self.increment_counter("words", "distinct")
        yield None, (sum(counts), word)

    def top(self, _: None, totals: Iterator[tuple[int, str]]) -> Iterator[tuple[str, int]]:
        for count, word in sorted(totals, reverse=True)[:3]:
            yield word, count


if __name__ == "__main__":
    TopWords.run()
