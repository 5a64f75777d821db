"""Runs the same jobs on real Hadoop Streaming and on trimtab, and compares their part files."""

import gzip
import json
import random
import shutil
import subprocess
import zlib
from pathlib import Path

import pytest

from servers import ROOT, Server, java

CASES = ROOT / "crates/trimtab-cli/tests/streaming-cases"
LIBRARY = "org.apache.hadoop.mapred.lib"
PATHS = ["-input", "in", "-output", "out"]
UNPACK = {".gz": gzip.decompress, ".deflate": zlib.decompress}


def parts_of(output):
    """None if the job did not succeed."""
    if not (output / "_SUCCESS").exists():
        return None
    parts = sorted(output.glob("part-*"))
    return {part.name: UNPACK.get(part.suffix, bytes)(part.read_bytes()) for part in parts}


class Hadoop:
    """One JVM for all jobs. It cannot change its folder, so each job's files are copied there."""

    def __init__(self, top):
        self.top, self.folder = top, top / "launch"
        self.folder.mkdir()
        source = ROOT / "interop/hadoop/Streaming.java"
        command = java("hadoop", "-Xmx1g", "-XX:TieredStopAtLevel=1", source, top / "scratch")
        self.server = Server(["env", "-C", str(self.folder), "LC_ALL=C.UTF-8", *command], top)

    def run(self, arguments):
        for old in self.folder.iterdir():
            shutil.rmtree(old) if old.is_dir() and not old.is_symlink() else old.unlink()
        shutil.copytree(".", self.folder, dirs_exist_ok=True)
        (self.top / "arguments").write_text("\0".join(arguments), encoding="utf-8")
        status = int(self.server.ask("run", self.top / "arguments"))
        return status, parts_of(self.folder / "out")

    def compare(self, arguments, is_ordered=True):
        """Runs a job in the present folder on both, and returns the parts."""
        status, theirs = self.run(arguments)
        ran = subprocess.run(["trimtab", "streaming", *arguments], capture_output=True, text=True)
        ours = parts_of(Path("out"))
        assert (ran.returncode == 0) == (status == 0), ran.stderr + self.log()
        if not is_ordered and ours and theirs:
            ours, theirs = (
                {name: sorted(part.split(b"\n")) for name, part in parts.items()}
                for parts in (ours, theirs)
            )
        assert ours == theirs, arguments
        return ours

    def log(self):
        return self.server.log.read_text(errors="replace")[-3000:]


@pytest.fixture(scope="module")
def hadoop(tmp_path_factory):
    started = Hadoop(tmp_path_factory.mktemp("streaming"))
    yield started
    started.server.stop()


def spec_of(case):
    return json.loads((case / "case.json").read_text())


# Local mode neither retries nor times out, so it cannot run the cases that are not `verified`.
@pytest.mark.parametrize(
    "case",
    [case for case in sorted(CASES.iterdir()) if case.is_dir() and spec_of(case)["verified"]],
    ids=lambda case: case.name,
)
def test_case(hadoop, case):
    shutil.copytree(case, ".", dirs_exist_ok=True)
    arguments, spec = (case / "args").read_text().splitlines(), spec_of(case)
    if case.name == "nline-input":
        # Hadoop numbers a file's splits by their size, and we in their order.
        _, theirs = hadoop.run(arguments)
        subprocess.run(["trimtab", "streaming", "-q", *arguments], check=True)
        assert sorted(parts_of(Path("out")).values()) == sorted(theirs.values())
    else:
        parts = hadoop.compare(arguments, spec["compare"] == "exact")
        assert (parts is not None) == (spec["exit"] == 0)


def defined(**properties):
    """`__` stands for a dot."""
    settings = (f"{name.replace('__', '.')}={value}" for name, value in properties.items())
    return [word for setting in settings for word in ("-D", setting)]


def random_key_options(rng, kinds, for_sorting):
    """Where two keys both lack a field, Hadoop's order is undefined, so sorting avoids that."""
    words = []
    for _ in range(rng.randint(1, 3)):
        first = rng.randint(1, len(kinds) + (not for_sorting))
        flags = rng.choice(["", "r"])
        if for_sorting and kinds[first - 1] == "number" and rng.random() < 0.7:
            words.append(rng.choice([f"-k{first},{first}n{flags}", f"-k{first}n{flags},{first}"]))
            continue
        start = f"{first}{rng.choice(['', '', '.1', '.2'])}"
        end = f",{rng.randint(first, len(kinds) + 1)}{rng.choice(['', '', '.2', '.3'])}"
        words.append(f"-k{rng.choice(['', ' '])}{start}{rng.choice([end, end, ''])}{flags}")
    return words


def random_job(rng):
    """Its input and arguments. Equal keys have equal values, since their order is unspecified."""
    kinds = [rng.choice(["word", "number"]) for _ in range(rng.randint(1, 4))]
    inner = rng.choice(["\t", "\t", ",", " ", "|", ":", "::", "§"])
    outer = rng.choice([inner, inner, "\t", ";;"])

    def field(kind, is_last):
        if kind == "number":
            whole = rng.choice([rng.randint(-12, 12), rng.randint(-(10**22), 10**22)])
            return f"{whole}{rng.choice(['.0', '.5', '.50', '.25', '.001'])}".encode()
        letters = [b"a", b"b", b"B", b"7", b"\x01", "é".encode(), "日".encode(), "😀".encode()]
        return b"".join(rng.choices([*letters, b"\xff"], k=rng.randint(2 * is_last, 3)))

    def key():
        return inner.encode().join(field(k, i == len(kinds)) for i, k in enumerate(kinds, 1))

    keys = [key() for _ in range(150)]
    ends = [b"", b"@v", b"@v@w", b"@", b"@x\ty"]
    lines = [key + ends[zlib.crc32(key) % 5].replace(b"@", outer.encode()) for key in keys]
    properties = defined(
        stream__map__output__field__separator=outer,
        stream__num__map__output__key__fields=len(kinds) if inner == outer else 1,
        map__output__key__field__separator=inner,
    )
    for name in [
        "stream.reduce.input.field",
        "stream.reduce.output.field",
        "mapred.textoutputformat",
    ]:
        if rng.random() < 0.3:
            properties += ["-D", f"{name}.separator={rng.choice([',', '::', ' ', inner])}"]
    if rng.random() < 0.3:
        properties += defined(stream__num__reduce__output__key__fields=rng.randint(2, 3))
    if len(inner.encode()) == 1 and rng.random() < 0.7:
        words = random_key_options(rng, kinds, True) + rng.choice([[], ["-r"], ["-x"]])
        properties += defined(
            mapred__output__key__comparator__class=f"{LIBRARY}.KeyFieldBasedComparator",
            # The last key breaks all ties.
            mapred__text__key__comparator__options=" ".join([*words, "-k1"]),
        )
    options = ["-mapper", "cat", "-numReduceTasks", str(rng.randint(1, 5))]
    options += rng.choice([[], ["-reducer", "cat"], ["-reducer", "uniq -c"]])
    if (how := rng.randrange(6)) > 0:
        options += ["-partitioner", f"{LIBRARY}.KeyFieldBasedPartitioner"]
    if how > 2:
        words = random_key_options(rng, kinds, False)
        properties += defined(mapred__text__key__partitioner__options=" ".join(words))
    if how in (2, 5):
        properties += defined(num__key__fields__for__partition=rng.randint(1, len(kinds)))
    return rng.choices(lines, k=400), [*properties, *PATHS, *options]


@pytest.mark.parametrize("seed", range(60))
def test_random_job(hadoop, seed):
    lines, arguments = random_job(random.Random(seed))
    Path("in").mkdir()
    Path("in/a").write_bytes(b"\n".join(lines[:250]))
    Path("in/b").write_bytes(b"\r\n".join(lines[250:]) + b"\r\n")
    assert any(hadoop.compare(arguments).values())


CAT = ["-mapper", "cat"]
FEATURES = {
    "no mapper": ([], ["-numReduceTasks", "3"]),
    "keys and values": ([], ["-inputformat", "KeyValueTextInputFormat", "-reducer", "cat"]),
    "combined files": ([], [*CAT, "-inputformat", f"{LIBRARY}.CombineTextInputFormat"]),
    "offsets": (defined(stream__map__input__ignoreKey="false"), [*CAT, "-reducer", "NONE"]),
    "delimiter": (defined(textinputformat__record__delimiter="7\n"), [*CAT, "-reducer", "NONE"]),
    "keys only in": (defined(stream__reduce__input="keyonlytext"), [*CAT, "-reducer", "cat"]),
    "keys only out": (defined(stream__reduce__output="keyonlytext"), [*CAT, "-reducer", "cut -c2"]),
    "keys only mapped": (defined(stream__map__output="keyonlytext"), [*CAT, "-reducer", "cat"]),
    "returns in output": ([], ["-mapper", r"tr \t \r", "-reducer", "NONE"]),
    "lazy": ([], ["-mapper", "head -n 2", "-numReduceTasks", "5", "-lazyOutput"]),
    "no output": ([], [*CAT, "-outputformat", f"{LIBRARY}.NullOutputFormat"]),
    "deflate": (defined(mapred__output__compress="true"), [*CAT, "-numReduceTasks", "2"]),
    "top of each partition": ([], [*CAT, "-combiner", "tail -n 2", "-numReduceTasks", "3"]),
    "a combiner and commas": (
        defined(stream__map__output__field__separator=","),
        ["-mapper", r"tr \t ,", "-combiner", "cat", "-numReduceTasks", "3"],
    ),
    "global options": (
        defined(
            mapred__output__key__comparator__class=f"{LIBRARY}.KeyFieldBasedComparator",
            mapred__text__key__comparator__options="-nr",
        ),
        CAT,
    ),
    "variables": (
        defined(mapred__job__name="a b"),
        ["-reducer", "NONE", "-mapper"]
        + ["printenv mapreduce_job_name mapreduce_job_reduces mapreduce_job_maps map_input_length"],
    ),
}


def write_numbers():
    Path("in").write_text(
        "".join(f"{number * 37 % 500 - 99}\tv{number}\n" for number in range(300))
    )


@pytest.mark.parametrize("feature", FEATURES)
def test_feature(hadoop, feature):
    write_numbers()
    properties, options = FEATURES[feature]
    assert hadoop.compare([*properties, *PATHS, *options]) is not None


def test_without_reducers_the_largest_file_has_the_first_part(hadoop):
    Path("in").mkdir()
    for name, lines in {"a": 2, "b": 0, "c": 5, "d": 1}.items():
        Path("in", name).write_text(f"{name}\n" * lines)
    assert len(hadoop.compare([*PATHS, *CAT, "-reducer", "NONE"])) == 4


def test_aggregates(hadoop):
    rng = random.Random(1)
    values = {
        "LongValueSum LongValueMin longvaluemax": lambda: rng.randint(-(2**62), 2**62),
        "DoubleValueSum": lambda: rng.randint(-999, 999) * 2.0 ** rng.choice([-20, 0, 20]),
        "StringValueMin StringValueMax UniqValueCount": lambda: rng.choice("ab😀\uff21"),
        "ValueHistogram": lambda: rng.choice(["a", "b", "c\t3", "d\t40"]),
    }
    lines = [
        f"{function}:{function}:{rng.randrange(20)}\t{value()}\n"
        for functions, value in values.items()
        for function in functions.split() * 50
    ]
    Path("in").write_text("".join(lines), encoding="utf-8")
    assert hadoop.compare([*PATHS, *CAT, "-reducer", "aggregate", "-numReduceTasks", "2"])


def test_total_order(hadoop, tmp_path):
    write_numbers()
    assert hadoop.server.ask("boundaries", tmp_path / "cuts", "12", "2" * 200, "301") == "0"
    properties = defined(
        mapreduce__totalorderpartitioner__path=tmp_path / "cuts", mapred__reduce__tasks=4
    )
    partitioner = ["-partitioner", f"{LIBRARY}.TotalOrderPartitioner"]
    assert all(hadoop.compare([*properties, *PATHS, *CAT, *partitioner]).values())


@pytest.mark.parametrize("codec", ["Snappy", "Lz4", "BZip2"])
def test_each_reads_what_the_other_compressed(hadoop, codec):
    rng = random.Random(1)
    text = "".join(f"{number:06}\t{rng.randbytes(20).hex()}\n" for number in range(15_000))
    Path("text").write_text(text + "long\t" + rng.randbytes(300_000).hex() + "\n")
    job = defined(
        mapred__output__compress="true",
        mapred__output__compression__codec=f"org.apache.hadoop.io.compress.{codec}Codec",
    )
    job += ["-input", "text", "-output", "out", *CAT]
    assert hadoop.run(job)[0] == 0, hadoop.log()
    shutil.copytree(hadoop.folder / "out", "theirs")
    subprocess.run(["trimtab", "streaming", "-q", *job], check=True)
    Path("out").rename("ours")
    parts = hadoop.compare(["-input", "ours,theirs", "-output", "out", *CAT, "-reducer", "uniq -d"])
    assert parts == {"part-00000": Path("text").read_bytes()}
