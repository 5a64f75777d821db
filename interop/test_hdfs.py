"""hdfs:// against Hadoop's mini cluster. Every job of the command also gets $JOB_FLAGS."""

import gzip
import json
import os
import re
import shlex
import signal
import subprocess
import time
from pathlib import Path

import pytest

import trimtab
from hdfs_cluster import DATANODES, Cluster
from servers import BUILT

FLAGS = shlex.split(os.environ.get("JOB_FLAGS", ""))
SCHEMES = ["hdfs", "webhdfs"]
BLOCK = 1 << 20
#: A map program that stops before its first line until `release` is called.
HELD = "touch {0}/held; until [ -e {0}/released ]; do sleep 0.05; done; cat"


def numbered(count):
    return b"".join(b"%08d\n" % number for number in range(count))


TEXT = numbered(1_300_000)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hdfs")
    keys = f"hadoop.security.key.provider.path=jceks://file{folder}/keys.jks"
    cluster = Cluster(folder, "dfs.ls.limit=3", keys)
    cluster.put("/text", TEXT, copies=2)
    yield cluster
    cluster.server.stop()


@pytest.fixture(autouse=True)
def configured(cluster, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(cluster.conf))


@pytest.fixture
def top(cluster):
    """A new folder."""
    path = f"/{os.urandom(6).hex()}"
    cluster.ask("fs", "-mkdir", path)
    return path


def start(job, **variables):
    words = shlex.split(job)
    flags = FLAGS if words[0] in ("run", "sort", "count") else []
    command = ["trimtab", *words, *flags]
    return subprocess.Popen(command, env=os.environ | variables, stdout=-1, stderr=-1)


def finish(process):
    out, errors = process.communicate(timeout=200)
    assert process.returncode == 0, errors.decode()
    return out


def run(job, **variables):
    return finish(start(job, **variables))


def fails(job, *says, **variables):
    process = start(job, **variables) if isinstance(job, str) else job
    out, errors = process.communicate(timeout=200)
    assert process.returncode in (1, 2) and not out, errors
    assert all(phrase in errors.decode() for phrase in says), errors.decode()
    assert not any(Path().glob("*:")), "a URL became a folder"
    return errors.decode()


def wait_until(is_so, job):
    while not is_so():
        assert job.poll() is None, job.communicate()[1].decode()
        time.sleep(0.01)


def held(job):
    """The job, once it is running. With this little memory it has read only the input's start."""
    process = start(f"run {job} --map '{HELD.format(os.getcwd())}' --workers 1 --memory 8M")
    wait_until(Path("held").exists, process)
    return process


def release():
    Path("released").touch()


def configure(cluster, **settings):
    """A configuration with more settings, whose names have `_` for `.`."""
    Path("conf").mkdir()
    Path("conf/hdfs-site.xml").write_bytes((cluster.conf / "hdfs-site.xml").read_bytes())
    more = [f'<property name="{a.replace("_", ".")}" value="{b}"/>' for a, b in settings.items()]
    Path("conf/core-site.xml").write_text(f"<configuration>{''.join(more)}</configuration>")
    return {"HADOOP_CONF_DIR": os.path.abspath("conf")}


@pytest.mark.parametrize("scheme", SCHEMES)
def test_a_job_reads_and_writes(cluster, top, scheme):
    run(f"sort {scheme}://mini/text --reverse -o {scheme}://mini{top}/deep/out")
    assert cluster.records(f"{top}/deep/out").splitlines() == TEXT.splitlines()[::-1]
    assert not [name for name in cluster.get(top) if ".trimtab" in name]
    assert b"Stage 1" in run(f"report {scheme}://mini{top}/deep/out")


def test_folders_patterns_and_odd_names_read_as_local_ones_do(cluster, top):
    files = {
        "a/1.log": b"one\r\n",
        "a/deep/2.log": b"two",
        "a.b/3.log.gz": gzip.compress(numbered(70_000)),
        "a.b/no-extension": gzip.compress(os.urandom(1_300_000).hex("\n", 8).encode()),
        "a/_temporary/4.log": b"hidden\n",
        "a/.5.log": b"hidden\n",
        "a/empty.log": b"",
    }
    # More than a page of the listing, and each of them is the last of some page.
    odd = ["a b", "a+b", "a%20b", "a%b", "a&b=c", "a;b", "a#b", "a?b", "a[b]", "ä✓", "{a}"]
    files |= {f"odd/{name}{n}": f"{name}{n}\n".encode() for name in odd for n in range(3)}
    for name, body in files.items():
        cluster.put(f"{top}/{name}", body)
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).write_bytes(body)
    cluster.ask("fs", "-mkdir", f"{top}/nothing")
    tails = ["", "/a/", "//a/./1.log", "/a*", "/*/*.log", "/**/*.log", "/**/*", "/a/_*", "/*/deep"]
    for tail in [*tails, "/a/*/", "/a.?/[3n]*", "/odd/a[b]1"]:
        expected = run(f"run 'in{tail}' --map cat -o -")
        for scheme in SCHEMES:
            assert expected and run(f"run '{scheme}://{top}{tail}' --map cat -o -") == expected, (
                tail
            )
    assert run(f"sort hdfs://{top}/nothing -o -") == b""
    for name in odd:
        run(f"sort in/a -o 'hdfs://{top}/{name}'")
    written = cluster.get(top)
    assert {written[f"{name}/part-00000"] for name in odd} == {b"one\ntwo\n"}
    fails(f"sort hdfs://{top}/a/1 -o -", "a/1 does not exist")
    fails(f"sort 'hdfs://{top}/*.csv' -o -", "no file matches")


def test_every_way_of_naming_the_cluster(cluster, top):
    cluster.put(f"{top}/in", b"a\n")
    web, rpc = cluster.address("http"), cluster.address("rpc")
    for start_of_url in ["hdfs:", "hdfs://", "hdfs://mini", f"hdfs://{rpc}", "webhdfs://"]:
        assert run(f"sort {start_of_url}{top}/in -o -") == b"a\n"
    Path("etc").mkdir()
    Path("etc/hadoop").symlink_to(cluster.conf)
    assert run(f"sort hdfs://{top}/in -o -", HADOOP_CONF_DIR="", HADOOP_HOME=".") == b"a\n"
    none = {"HADOOP_CONF_DIR": "none"}
    assert run(f"sort webhdfs://{web}{top}/in -o -", **none) == b"a\n"
    fails(f"sort hdfs://{top}/in -o -", "fs.defaultFS", "HADOOP_CONF_DIR", **none)
    assert run(f"sort hdfs://{rpc}{top}/in -o -", **none) == b"a\n"
    other = cluster.address("rpc", "two")
    fails(f"sort hdfs://{other}{top}/in -o -", "9870 belongs to the namenode", **none)
    fails(f"sort hdfs://127.0.0.2{top}/in -o -", "127.0.0.2:9870", "refused", "web port", **none)
    fails(f"sort webhdfs://{rpc}{top}/in -o -", "web port", **none)
    assert "secret" not in fails(f"sort hdfs://ann:secret@{rpc}/in -o -", "HADOOP_USER_NAME")


@pytest.mark.parametrize("extension", ["csv", "jsonl", "parquet"])
def test_every_format_goes_out_and_comes_back(top, extension):
    rows = "".join(f'{n:06},"a\n""{n * 7919}""",{n % 2}:%\n' for n in range(90_000))
    Path("in.csv").write_text("n,text,part\n" + rows)
    expected = run("sort in.csv --key n --output-format jsonl -o -")
    packed = "--compress zstd" + " --partition-by part" * (extension != "jsonl")
    for name, flags in [("plain", ""), ("packed", packed)]:
        out = f"hdfs://{top}/{name}.{extension}"
        run(f"sort in.csv --key n -o {out} {flags}")
        flags = "--cache cache" if flags else "--executor processes"
        assert run(f"sort {out} --key n --output-format jsonl -o - {flags}") == expected


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_tasks_run_where_their_blocks_are(executor):
    flags = f"--local-nodes {','.join(DATANODES)} --workers 3 --executor {executor}"
    run(f"sort hdfs:///text -o out {flags} --balance chop --placement remote-mapper=1000000")
    assert b"".join(part.read_bytes() for part in sorted(Path("out").glob("part-*"))) == TEXT
    reads = json.loads(Path("out/_balancer/report.json").read_text())["reads"]
    assert len(reads) == 3 and all(node["local_tasks"] == node["tasks"] for node in reads)
    assert b"tasks local" in run("report out")


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize(
    ("fault", "repair"),
    [
        *((f"stop-datanode {datanode}", "restart-datanodes") for datanode in DATANODES[:2]),
        ("fail-over", "fail-over"),
    ],
)
def test_a_job_outlives_a_datanode_or_the_active_namenode(cluster, top, scheme, fault, repair):
    job = held(f"{scheme}:///text -o {scheme}://{top}/out")
    cluster.ask(*fault.split())
    try:
        release()
        finish(job)
    finally:
        cluster.ask(repair)
    assert cluster.records(f"{top}/out") == TEXT


def test_a_block_that_no_datanode_has_fails_the_job(cluster, top):
    job = held(f"hdfs:///text -o hdfs://{top}/out --retries 0")
    try:
        for datanode in DATANODES:
            cluster.ask("stop-datanode", datanode)
        release()
        fails(job, "hdfs:///text", "no datanode gave the block", "refused")
    finally:
        cluster.ask("restart-datanodes")
    assert cluster.get(top) == {}


def test_a_damaged_copy_is_passed_over(cluster, top):
    cluster.put(f"{top}/in", TEXT[:90_000])
    cluster.ask("damage", f"{top}/in", 2)
    for _ in range(6):
        assert run(f"sort hdfs://{top}/in -o -") == TEXT[:90_000]
    cluster.ask("damage", f"{top}/in", 3)
    fails(f"sort hdfs://{top}/in -o - --retries 0", "fails its checksum")


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.parametrize("change", ["replace", "append", "remove"])
def test_a_file_that_changes_during_a_job_fails_it(cluster, top, scheme, change):
    cluster.put(f"{top}/in", TEXT, copies=1)
    job = held(f"{scheme}://{top}/in -o out --retries 0")
    if change == "replace":
        cluster.put(f"{top}/in", TEXT.replace(b"1", b"2"), copies=1)
    elif change == "append":
        cluster.ask("fs", "-appendToFile", __file__, f"{top}/in")
    else:
        cluster.ask("fs", "-rm", f"{top}/in")
    release()
    fails(job, "changed while it was being read")


def test_a_file_that_is_being_written_is_refused(cluster, top):
    cluster.ask("leave-open", f"{top}/in", "flushed, but not in its length")
    fails(f"sort hdfs://{top} -o -", f"{top}/in", "still open for writing")


@pytest.mark.parametrize("kind", ["erasure-code", "encrypt"])
def test_coded_files_give_their_own_bytes(cluster, top, kind):
    cluster.ask(kind, top)
    text = TEXT[: 9 * 400_000]
    cluster.put(f"{top}/in", text)
    run(f"sort hdfs://{top}/in -o hdfs://{top}/out")
    assert cluster.records(f"{top}/out") == text
    assert run(f"sort hdfs://{top}/out -o -") == text


def test_overwrite_replaces_only_an_earlier_output(cluster, top):
    out = f"hdfs://{top}/out"
    Path("in").write_text("new\n")
    run(f"sort hdfs:///text -o {out}")
    job = "run in --map 'touch worked; cat'"
    fails(f"{job} -o {out}", "already exists")
    fails(f"sort webhdfs://mini{top}/out -o {out} --overwrite", "contains the input")
    fails(f"{job} -o hdfs://{top} --overwrite", "holds out")
    fails(f"{job} -o hdfs:/// --overwrite", "is the root")
    fails(f"{job} -o {out}/_SUCCESS --overwrite", "is not a folder")
    fails(f"run in --map 'exit 3' -o {out} --overwrite", "status 3")
    assert not Path("worked").exists() and cluster.records(f"{top}/out") == TEXT
    cluster.ask("fs", "-chmod", "700", f"{top}/out")
    run(f"sort in -o {out} --overwrite")
    assert cluster.records(f"{top}/out") == b"new\n"
    assert cluster.ask("describe", f"{top}/out").startswith("rwx------")
    assert all(name.startswith("out/") for name in cluster.get(top))


def test_of_two_jobs_with_one_output_the_later_fails(cluster, top):
    job = held(f"hdfs:///text -o hdfs://{top}/out")
    Path("in").write_text("other\n")
    run(f"sort in -o hdfs://{top}/out")
    before = cluster.get(top)
    release()
    fails(job, "already exists")
    assert cluster.get(top) == before


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_upload_never_shows(cluster, top, ending):
    Path("in.csv").write_text("a,b\n" + "".join(f"{n},{n}\n" for n in range(500)))
    job = start(f"sort in.csv --key a --partition-by a --scratch . -o hdfs://{top}/out.csv")
    begun = ["fs", "-test", "-e", f"{top}/.trimtab-*/a=1?/part-*"]
    wait_until(lambda: cluster.server.ask(*begun) == "done", job)
    job.send_signal(ending)
    job.communicate(timeout=200)
    assert job.returncode == -ending
    left = cluster.server.ask("fs", "-test", "-e", f"{top}/*") == "done"
    assert left == (ending == signal.SIGKILL)
    assert run(f"sort hdfs://{top} -o -") == b""


def test_a_full_quota_fails_the_job_and_leaves_nothing(cluster, top):
    cluster.ask("quota", top, 1000)
    fails(f"sort hdfs:///text -o hdfs://{top}/out", "quota")
    assert cluster.get(top) == {}


def test_the_user_and_the_settings_for_new_files_are_hadoops(cluster, top):
    Path("in").write_text("a\n")
    job = f"run in --map 'touch worked; cat' -o hdfs://{top}/out"
    fails(job, "Permission denied: user=ann", HADOOP_USER_NAME="ann")
    assert not Path("worked").exists()
    cluster.ask("fs", "-chown", "ann", top)
    settings = {"dfs_replication": 2, "dfs_blocksize": "2m", "fs_permissions_umask-mode": "077"}
    run(job, HADOOP_USER_NAME="ann", **configure(cluster, **settings))
    assert cluster.ask("describe", f"{top}/out/part-00000") == f"rw------- ann 2 {2 * BLOCK}"
    assert cluster.ask("describe", f"{top}/out").startswith("rwx------ ann")
    fails(f"sort hdfs://{top}/out -o -", "Permission denied: user=bob", HADOOP_USER_NAME="bob")


def test_what_needs_a_local_folder_is_refused(top):
    Path("in.csv").write_text("a\n1\n")
    for flag in ["--malformed", "--cache", "--scratch"]:
        fails(f"sort in.csv --key a -o out {flag} hdfs://{top}/x", "does not work on HDFS")


def test_a_rust_job(cluster, top):
    cluster.put(f"{top}/in", b"to be or not to be\n")
    paths = [f"hdfs://{top}/in", f"hdfs://{top}/out"]
    subprocess.run([BUILT / "examples/wordcount", *paths, *FLAGS], check=True)
    counts = sorted(cluster.records(f"{top}/out").splitlines())
    assert counts == [b"be\t2", b"not\t1", b"or\t1", b"to\t2"]


def test_a_store_of_units(cluster, top, monkeypatch):
    monkeypatch.setenv("TRIMTAB_UNIT_STORE", f"hdfs://{top}/units")
    monkeypatch.setenv("XDG_CACHE_HOME", os.path.abspath("cache"))
    Path("greet").write_text("#!/bin/sh\necho hello\n")
    Path("greet").chmod(0o755)
    run("unit deploy words:1.2 greet")
    assert b"1.2" in run("unit list") and run("submit words greet") == b"hello\n"
    Path("greet").write_text("other")
    fails("unit deploy words:1.2 greet", "words:1.2")
    run("unit undeploy words:1.2")
    fails("submit words greet", "words")
    assert not [name for name in cluster.get(top) if ".trimtab" in name]


def test_python_jobs(top):
    rows = [{"day": n % 3, "n": n} for n in range(1000)]
    trimtab.from_items(rows).write_parquet(f"hdfs://{top}/rows", partition_by="day")
    stored = trimtab.read_parquet(f"hdfs://{top}/rows").sort("n")
    assert stored.collect() == rows
    stored.map(lambda row: str(row["n"])).write_lines(f"webhdfs://mini{top}/out")
    assert trimtab.read_lines(f"hdfs://{top}/out").collect() == [str(n) for n in range(1000)]
    with pytest.raises(trimtab.Error, match="already exists"):
        stored.write_jsonl(f"hdfs://{top}/out")


def test_tables_even_on_workers_that_have_no_configuration(cluster, top, monkeypatch):
    # The workers keep the variables that they were started with.
    monkeypatch.setenv("HADOOP_CONF_DIR", "none")
    trimtab.configure(workers=1)
    assert trimtab.from_items([1]).map(lambda _: os.environ["HADOOP_CONF_DIR"]).collect() == [
        "none"
    ]
    monkeypatch.setenv("HADOOP_CONF_DIR", str(cluster.conf))
    try:
        Path("in.csv").write_text("user,price\n" + "".join(f"{n % 5},{n}\n" for n in range(20)))
        types = "--types user:int,price:int"
        run(f"table create in.csv -o hdfs://{top}/orders --key user {types} --partitions 4")
        assert re.search(rb"rows +20", run(f"table describe webhdfs://{top}/orders"))
        trimtab.from_items([{"user": 1, "name": "Ann"}]).write_table(f"hdfs://{top}/u", "user", 4)
        orders, users = (trimtab.read_table(f"hdfs://{top}/{name}") for name in ["orders", "u"])
        joined = orders.group_by("user", "price").join(users.group_by("user", "name"))
        assert joined.collect() == [(1, price, "Ann") for price in [1, 6, 11, 16]]

        def total(partition):
            return sum(partition.read("price")["price"].to_pylist())

        tasks = [trimtab.Task(total, one, partition=one.number) for one in orders.partitions]
        assert sum(trimtab.compute(tasks).result()) == sum(range(20))
        lines = trimtab.read_lines("hdfs:///text").filter(lambda line: line < "00000002")
        assert lines.collect() == ["00000000", "00000001"]

        run(f"table create in.csv -o hdfs://{top}/orders --key price --partitions 4 --overwrite")
        with pytest.raises(trimtab.Error, match="checksum"):
            orders.partition_of(1).read()
        cluster.ask("fs", "-rm", f"{top}/u/part-00002.parquet")
        fails(f"table describe hdfs://{top}/u", "part-00002.parquet", "is missing")
        fails(f"table describe hdfs://{top}", "is not a table")
        fails(f"table describe hdfs://{top}/none", "does not exist")
    finally:
        trimtab.configure()
