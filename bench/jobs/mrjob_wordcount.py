"""mrjob's usual word count."""

from collections.abc import Iterator

from mrjob.job import MRJob


class WordCount(MRJob):  # type: ignore[misc]
    def mapper(self, _: None, line: str) -> Iterator[tuple[str, int]]:
        for word in line.split():
            yield word, 1

    def combiner(self, word: str, counts: Iterator[int]) -> Iterator[tuple[str, int]]:
        yield word, sum(counts)

    reducer = combiner


if __name__ == "__main__":
    WordCount.run()
