"""hbase:// against HBase's mini cluster. Every job of the command also gets $JOB_FLAGS."""

import itertools
import os
import pickle
import random
import re
import shlex
import signal
import struct
import subprocess
import time
from contextlib import closing
from pathlib import Path
from urllib.parse import quote

import pyarrow.parquet
import pytest

import trimtab
from hbase_cluster import Cell, Cluster
from relay import Relay
from servers import BUILT

FLAGS = shlex.split(os.environ.get("JOB_FLAGS", ""))
KEYS = [b"\0", b"\0\0", b"a", b"a\0", b"a\t\n\\", b"b", b"b&,%+", b"\x7f", b"\x80", b"\xff\xff"]
CUTS = [b"\0\0", b"a\0", b"b", b"c", b"d", b"\x80"]
#: In HBase's order. Each row has some of the columns, and each column some of the versions.
ODD = [
    Cell(key, family, qualifier, time, random.Random(number).randbytes(number % 7))
    for number, (key, family, qualifier, time) in enumerate(
        itertools.product(KEYS, [b"a", b"b"], [b"", b"q", b"\xfe:,"], [30, 20, 10])
    )
    if random.Random(number).random() < 0.6
]
#: Rows of three cells, of which a lost one would show.
LONG = [
    Cell(b"%05d" % row, b"a", qualifier, 1, b"%d" % row + qualifier * 100)
    for row in range(12_000)
    for qualifier in [b"x", b"y", b"z"]
]
LONG_LINES = b"".join(b"%s\t%s\t%s\t%d\t%s\n" % cell for cell in LONG)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("hbase"), servers=3)
    yield cluster
    cluster.server.stop()


@pytest.fixture(autouse=True)
def unthrottled(cluster):
    cluster.ask("throttle", 0)


@pytest.fixture(scope="module")
def odd(cluster):
    cluster.ask("namespace", "space")
    return cluster.create("space:odd.json", ODD, CUTS, copies=2)


@pytest.fixture(scope="module")
def long(cluster):
    url = cluster.create("long", LONG, [b"%05d" % key for key in range(2000, 12_000, 2000)])
    cluster.clump("long")
    return url


@pytest.fixture(scope="module")
def users(cluster):
    rows = {
        b"ann": {b"city": b"Oslo", b"age": b"31", b"seen": struct.pack(">q", -5)},
        b"bob": {b"city": b"Oslo", b"seen": struct.pack(">i", 7), b"tall": b"\xff"},
        b"cy": {b"city": "Łódź\t\\".encode(), b"age": b"4", b"score": struct.pack(">d", 2.5)},
    }
    cells = [Cell(key, b"a", name, 1, row[name]) for key, row in rows.items() for name in row]
    return cluster.create("users", cells, [b"b"])


def start(*arguments, flags=FLAGS):
    command = ["trimtab", *arguments, *flags]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE)


def finish(job, code=0):
    output, messages = job.communicate(timeout=200)
    assert job.returncode == code, messages
    return output, messages.decode()


def lines(url, *more, flags=FLAGS):
    return finish(start("run", url, "-o", "-", "--map", "cat", *more, flags=flags))[0]


def failure(url, *more, code=1):
    messages = finish(start("run", url, "-o", "out", "--map", "cat", *more), code)[1]
    assert not Path("out").exists()
    return messages


def wait_for(condition):
    deadline = time.monotonic() + 100
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def selected(start, stop, prefix, families, columns, min_time, max_time, versions):
    cells = [
        cell
        for cell in ODD
        if start <= cell.row and (not stop or cell.row < stop) and cell.row.startswith(prefix)
        if not (families or columns)
        or cell.family in (families or [])
        or cell.family + b":" + cell.qualifier in (columns or [])
        if min_time <= cell.timestamp < max_time
    ]
    by_column = itertools.groupby(cells, lambda cell: cell[:3])
    return [cell for _, each in by_column for cell in list(each)[:versions]]


def as_cell(row, family, qualifier, timestamp, value):
    return Cell(row, family.encode(), qualifier, timestamp, value)


def test_random_scans_give_the_cells_that_they_select(odd):
    choose, found = random.Random(1), 0
    for _ in range(120):
        start, stop = sorted(choose.choices(KEYS + CUTS, k=2))
        scan = {
            "start": choose.choice([start, b""]),
            "stop": choose.choice([stop, b""]),
            "prefix": choose.choice([b""] * 9 + [b"a", b"\0", b"\xff"]),
            "families": choose.choice([None, None, [b"a"], [b"b", b"a"]]),
            "columns": choose.choice([None, [b"a:q"], [b"b:", b"a:\xfe:,"]]),
            "min_time": choose.choice([0, 10, 11, 20]),
            "max_time": choose.choice([20, 30, 31, 2**62]),
            "versions": choose.choice([1, 2, 9]),
        }
        records = trimtab.read_hbase(odd, layout="cells", binary=True, **scan).collect()
        assert [as_cell(**record) for record in records] == selected(**scan), scan
        found += len(records)
    assert found > 1000


def test_a_range_that_ends_where_it_starts_is_empty(odd):
    assert lines(f"{odd}?start=a&stop=a") == b""
    # After the row a, what is left of this range starts and stops at a key that exists.
    assert lines(f"{odd}?start=a&stop=a%00&layout=rows&binary=*", "--columns", "row") == b"61\n"


def test_the_layouts_hold_the_same_cells(odd):
    rows = trimtab.read_hbase(odd, layout="rows", binary=True, versions="all").collect()
    assert [row["row"] for row in rows] == KEYS
    assert [as_cell(row["row"], **cell) for row in rows for cell in row["cells"]] == ODD

    table = trimtab.read_hbase(odd, columns=["b:q", b"a:\xfe:,"], binary=True)
    assert table.columns == ("row", "b:q", "a:%FE:%2C")
    newest = {cell[:3]: cell.value for cell in reversed(ODD)}
    wanted = [(x, newest.get((x, b"b", b"q")), newest.get((x, b"a", b"\xfe:,"))) for x in KEYS]
    wanted = [row for row in wanted if row[1:] != (None, None)]
    assert [tuple(row.values()) for row in table.collect()] == wanted


def test_binary_keys_reach_programs_and_files_unchanged(odd):
    def escaped(field):
        for raw, escape in [(b"\\", b"\\\\"), (b"\t", b"\\t"), (b"\n", b"\\n"), (b"\r", b"\\r")]:
            field = field.replace(raw, escape)
        return field

    def line(*fields, spell=escaped):
        return b"\t".join(b"%d" % x if isinstance(x, int) else spell(x) for x in fields) + b"\n"

    url = f"{odd}?versions=all"
    assert lines(url, "--format", "text") == b"".join(line(*cell) for cell in ODD)
    by_row = itertools.groupby(ODD, lambda cell: cell.row)
    wanted = [line(key, *(field for cell in each for field in cell[1:])) for key, each in by_row]
    assert lines(f"{url}&layout=rows", "--format", "text") == b"".join(wanted)
    for more in ["&binary=*", "&binary=*&versions=1&columns=a:q,b:"]:
        assert lines(odd + "?" + more) == lines(odd + "?" + more, "--format", "text")

    finish(start("sort", f"{url}&binary=*", "--key", "row", "-o", "out.parquet"))
    records = pyarrow.parquet.read_table("out.parquet").to_pylist()
    assert [as_cell(**record) for record in records] == ODD


def test_bytes_that_are_not_text_are_refused_with_the_remedy(odd):
    message = failure(f"{odd}?start=\\x7f%00&stop=\\x81", "--columns", "row")
    assert 'row %80: column "row" is "\\x80"' in message and "binary=row" in message


def test_columns_have_names_and_types(users):
    url = f"{users}?columns=a:city,a:age"
    counts, summary = finish(start("count", url, "--key", '"a:city"', "-o", "-"))
    assert sorted(counts.decode().splitlines()) == ["Oslo\t2", "Łódź\\t\\\\\t1"]
    finish(start("sort", url, "--names", "user,city,age:int", "--key", "age", "-o", "out.csv"))
    written = "".join(part.read_text() for part in sorted(Path("out.csv").glob("part-*")))
    assert written == "user,city,age\nbob,Oslo,\ncy,Łódź\t\\,4\nann,Oslo,31\n"

    types = {"a:seen": int, "a:score": float, "a:tall": bool}
    table = trimtab.read_hbase(users, columns=list(types), binary=list(types), types=types)
    rows = [("ann", -5, None, None), ("bob", 7, None, True), ("cy", None, 2.5, None)]
    assert [tuple(row.values()) for row in table.collect()] == rows
    by_city = trimtab.read(url).group_by("a:city").count()
    assert dict(by_city.collect()) == {"Oslo": 2, "Łódź\t\\": 1}
    assert trimtab.read_lines(url).collect()[:2] == ["ann\tOslo\t31", "bob\tOslo\t\\N"]


def test_an_error_names_the_row(users):
    assert 'users, row ann: column "a:city" is "Oslo", which is not an integer' in failure(
        f"{users}?columns=a:city", "--types", "2:int", "--workers", "1"
    )
    with pytest.raises(trimtab.Error, match=r"(?s)users, row cy.*ZeroDivisionError"):
        trimtab.read_hbase(users, columns="a:city").map(lambda x: 1 / (x["row"] != "cy")).collect()


def test_tables_and_files_can_be_one_input_or_be_joined(users):
    Path("more").write_text("dee\tRome\n")
    url = f"{users}?columns=a:age"
    assert (
        lines(url, "more", url, "--format", "text")
        == b"ann\t31\ncy\t4\ndee\tRome\nann\t31\ncy\t4\n"
    )
    sampled = lines("more", url, "more", "more", "--format", "text", "--sample", "4")
    assert sampled == b"dee\tRome\nann\t31\ncy\t4\ndee\tRome\n"
    ages = trimtab.read_hbase(url, types={"a:age": int})
    ages.write_table("ages", "row", 2)
    cities = trimtab.read_hbase(users, columns="a:city", stop="b").group_by("row", "a:city")
    joined = trimtab.read_table("ages").group_by("row", "a:age").join(cities)
    assert joined.collect() == [("ann", 31, "Oslo")]


def test_regions_are_the_partitions(cluster, odd):
    table = trimtab.read_hbase(odd, binary=True, versions="all")
    regions = cluster.ask("regions", "space:odd.json")
    assert [(one.start, one.server) for one in table.partitions] == regions
    assert [one.stop for one in table.partitions] == [*CUTS, b""]
    assert [table.partition_of(key).number for key in [b"", "a", b"a\0", b"\xff"]] == [0, 1, 2, 6]
    tasks = [trimtab.Task(lambda one: one.read().to_pylist(), one) for one in table.partitions]
    assert [as_cell(**x) for each in trimtab.compute(tasks).result() for x in each] == ODD
    assert table.partitions[4].read("value").to_pydict() == {"value": []}
    assert pickle.loads(pickle.dumps(table)).partitions == table.partitions

    clipped = trimtab.read_hbase(odd, start="a", stop="c")
    bounds = [(b"a", b"a\0"), (b"a\0", b"b"), (b"b", b"c")]
    assert [(one.start, one.stop) for one in clipped.partitions] == bounds
    with pytest.raises(trimtab.UsageError, match="outside"):
        clipped.partition_of("c")

    described = finish(start("table", "describe", odd, flags=[]))[0].decode()
    assert re.findall(r"(\S+) +start=(\S*)&", described) == [(x, quote(key)) for key, x in regions]
    described = finish(start("table", "describe", odd, "--key", "%FF", flags=[]))[0].decode()
    assert described.split()[3:] == ["6", regions[6][1], "start=%80&stop="]


def test_a_streaming_job_reads_a_table(long):
    job = ["-input", f"{long}?start=01000&stop=09000", "-output", "out", "-mapper", "cat"]
    finish(start("streaming", *job, "-reducer", "cat", flags=[]))
    wanted = LONG_LINES.splitlines()[3000:27000]
    assert sorted(Path("out/part-00000").read_bytes().splitlines()) == wanted


def test_a_rust_program_reads_by_job_and_by_partition(users):
    command = [BUILT / "examples/hbase_sum", f"{users}?columns=a:age", "--executor", "processes"]
    assert subprocess.check_output(command) == b"age\t35\n[31, 4]\n"


def test_a_plan_is_sampled_from_regions_and_a_cache_changes_nothing(long):
    finish(start("plan", long, "--reducers", "2", "-o", "plan.json", flags=[]))
    planned = finish(start("run", long, "--plan", "plan.json", "--reducers", "2", "-o", "-"))[0]
    assert sorted(planned.splitlines()) == LONG_LINES.splitlines()
    summary = finish(start("run", long, "--map", "cat", "--cache", "cache", "-o", "out"))[1]
    assert "read 36,000 lines (6 regions), wrote 36,000 records to out (6 parts)" in summary
    assert "--cache keeps nothing" in summary


@pytest.mark.parametrize("more", [[], ["--format", "text"]])
def test_a_sample_is_the_first_records(cluster, long, more):
    for count in [1, 6001]:
        first = LONG_LINES.splitlines(keepends=True)[:count]
        assert lines(long, "--sample", str(count), *more) == b"".join(first)
    assert {key for key, _ in cluster.ask("reads")} == {b"", b"02000"}


def visits(reads):
    return [key for (key, _), _ in itertools.groupby(reads)]


def test_servers_take_turns_and_the_output_keeps_the_keys_order(cluster, long):
    keys = [key for key, _ in cluster.ask("regions", "long")]
    for url, order in [(long, [0, 2, 4, 1, 3, 5]), (f"{long}?order=table", range(6))]:
        cluster.ask("throttle", 0)
        assert lines(url, flags=["--workers", "1"]) == LONG_LINES
        assert visits(cluster.ask("reads")) == [keys[index] for index in order]


def test_the_cap_keeps_a_servers_regions_from_being_read_at_once(cluster, long):
    def most_visits(*flags):
        cluster.ask("throttle", 2_000_000)
        assert lines(long, flags=["--workers", "6", *flags]) == LONG_LINES
        reads = cluster.ask("reads")
        return max(len(visits(x for x in reads if x[1] == one)) for one in cluster.servers)

    assert most_visits("--reads-per-server", "1") == 2
    assert most_visits() > 2


@pytest.mark.parametrize("flags", [["-framed"], ["-compact"], ["-hsha", "-compact", "-readonly"]])
def test_gateways_with_other_settings(cluster, long, flags):
    url = f"hbase://{cluster.gateway(*flags)}/long?retries=1&timeout=5"
    assert "do transport= and protocol= match" in failure(url)
    url += "&protocol=compact" * ("-compact" in flags)
    url += "&transport=framed" * (flags != ["-compact"])
    assert lines(url.replace("&timeout=5", "")) == LONG_LINES


def test_what_hbase_refuses_is_reported(cluster, users):
    assert "/nothing does not exist" in failure(f"hbase://{cluster.address}/nothing")
    assert "Column family z does not exist" in failure(f"{users}?families=z")
    assert "not speak Thrift2" in failure(f"hbase://{cluster.gateway(kind='thrift1')}/users")
    empty = cluster.create("empty", [])
    assert lines(empty) == b""
    cluster.ask("disable", "empty")
    assert "empty is disabled" in failure(empty)


def test_rows_that_grow_stay_whole_and_one_too_large_is_named(cluster):
    small = [Cell(b"%04d" % row, b"a", b"", 1, b".") for row in range(700)]
    large = [
        Cell(b"x%02d" % x, b"a", b"%02d" % y, 1, b"." * 40_000) for x in range(30) for y in (0, 1)
    ]
    huge = [Cell(b"y", b"a", b"%02d" % column, 1, b"." * 100_000) for column in range(60)]
    url = cluster.create("growing", small + large + huge)
    little = ["--memory", "16M", "--workers", "1"]
    wanted = [b"%s\t%s\t%s\t%d\t%s\n" % cell for cell in small + large + huge]
    assert lines(f"{url}?stop=y", flags=little) == b"".join(wanted[: -len(huge)])
    # It is larger than a region server's reply, which the gateway puts together again.
    assert lines(url) == b"".join(wanted)
    job = start("count", url, "-o", "out", flags=little)
    assert "growing, row y: the row is larger than the limit" in finish(job, 1)[1]


def test_a_reply_that_breaks_off_is_resumed_after_its_last_whole_row(cluster, long):
    with closing(Relay(cluster.address, after=50_001)) as relay:
        job = start("run", f"hbase://{relay.address}/long", "--map", "cat", "-o", "out")
        resumed = re.search(r"HBase scans resumed: (\d+)", finish(job)[1])
    assert b"".join(map(Path.read_bytes, sorted(Path("out").glob("part-*")))) == LONG_LINES
    assert int(resumed[1]) > len(LONG_LINES) / 50_001


def test_a_mapper_may_be_slower_than_the_gateway_is_patient(cluster, long):
    url = f"hbase://{cluster.gateway('-readTimeout', '300')}/long"
    job = start("run", url, "--map", "sleep 1; cat", "-o", "-", flags=["--workers", "6"])
    assert finish(job)[0] == LONG_LINES


def test_a_gateway_that_goes_away_fails_the_job(cluster, long):
    relay = Relay(cluster.address, after=50_000, hangs_up=False)
    job = start("count", f"hbase://{relay.address}/long?timeout=5&retries=1", "-o", "out")
    wait_for(relay.has_cut.is_set)
    relay.close()
    assert "cannot connect to the gateway" in finish(job, 1)[1]
    assert not Path("out").exists()


def test_a_job_that_waits_for_a_silent_gateway_can_be_interrupted(cluster, long):
    with closing(Relay(cluster.address, after=50_000, hangs_up=False)) as relay:
        job = start("count", f"hbase://{relay.address}/long", "-o", "out")
        wait_for(relay.has_cut.is_set)
        job.send_signal(signal.SIGINT)
        finish(job, -signal.SIGINT)
    assert not Path("out").exists()


def pages_read(cluster, region):
    return sum(key == region for key, _ in cluster.ask("reads"))


def scan_during(cluster, table, changes, flags=FLAGS):
    """Makes each change while both regions of a new table are being read, and checks the output."""
    url = cluster.create(table, LONG, [b"06000"])
    cluster.clump(table)
    # So slow that a region takes minutes, and always has a request under way.
    cluster.ask("throttle", 10_000)
    job = start("run", url, "--map", "cat", "-o", "-", flags=flags or ["--workers", "2"])
    wait_for(lambda: all(pages_read(cluster, key) >= 2 for key in [b"", b"06000"]))
    for change in changes:
        cluster.ask(*change)
    cluster.ask("throttle", 0)
    assert finish(job)[0] == LONG_LINES
    return cluster.ask("reads")


def test_regions_that_move_mid_scan(cluster):
    changes = [("move", "moving", b"", 2), ("move", "moving", b"06000", 0)]
    reads = scan_during(cluster, "moving", changes)
    assert {(b"", cluster.servers[2]), (b"06000", cluster.servers[0])} <= set(reads)


def test_regions_that_split_mid_scan(cluster):
    # One key is behind the scan by then, and the other ahead of it.
    changes = [("split", "splitting", b"00004"), ("split", "splitting", b"11000")]
    reads = scan_during(cluster, "splitting", changes)
    assert {key for key, _ in reads} >= {b"00004", b"11000"}


def test_regions_that_merge_mid_scan(cluster):
    reads = scan_during(cluster, "merging", [("merge", "merging", b"", b"06000")])
    assert {key for key, _ in reads} == {b""}


def test_a_region_server_that_crashes_mid_scan(cluster):
    """It is the last test, since the server stays down."""
    reads = scan_during(cluster, "crashing", [("crash", 1)])
    assert {server for key, server in reads if key == b"06000"} - {cluster.servers[1]}
