"""`trimtab hadoop`, Streaming and mrjob on HDFS's mini cluster; Hadoop's own client checks."""

import subprocess
import sys
from pathlib import Path

import pytest

from hdfs_cluster import Cluster
from servers import BUILT, ROOT


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    cluster = Cluster(tmp_path_factory.mktemp("hdfs"))
    yield cluster
    cluster.server.stop()


@pytest.fixture
def shell(cluster, monkeypatch):
    monkeypatch.setenv("HADOOP_CONF_DIR", str(cluster.conf))
    Path("bin").mkdir()
    Path("bin/hadoop").symlink_to(BUILT / "trimtab")

    def run(script):
        path = f"PATH=$PWD/bin:{Path(sys.executable).parent}:$PATH"
        command = ["bash", "-e", "-o", "pipefail", "-c", f"{path}\n{script}"]
        ran = subprocess.run(command, capture_output=True, text=True, timeout=300)
        assert ran.returncode == 0, ran.stderr
        return ran.stdout

    return run


def test_a_script_whose_paths_name_no_file_system(cluster, shell):
    cluster.put("/lookup/b", b"beech\n")
    Path("one").write_text("a\nb\n")
    Path("map.sh").write_text('cat - tree; echo "${map_input_file%%:*}"')
    printed = shell("""
        hadoop fs -mkdir -p job/in
        hadoop fs -put one job/in
        hadoop fs -touchz job/in/_hidden
        hadoop jar hadoop-streaming.jar -files map.sh,hdfs:///lookup/b#tree -mapper map.sh \
            -input 'job/{in,none}' -output /result -numReduceTasks 2 -lazyOutput
        hadoop fs -cat '/result/part-*'
        hadoop fs -ls -C job/in
        hadoop fs -du -s /lookup
        hadoop fs -cp /lookup /copy
        hadoop fs -mv /copy/b /copy/c
        hadoop fs -get /copy
        cat copy/c
        hadoop fs -rm -r job
        hadoop fs -ls job 2>&1 || true
    """)
    assert sorted(cluster.records("/result").split()) == [b"a", b"b", b"beech", b"hdfs"]
    assert printed.removeprefix(cluster.records("/result").decode()).splitlines() == [
        *["job/in/_hidden", "job/in/one", "6  18  /lookup", "beech", "Deleted job"],
        "ls: `job': No such file or directory",
    ]


def test_removing_keeps_to_the_trash_setting(cluster, shell):
    trash = '<property name="fs.trash.interval" value="60"/></configuration>'
    shell("cp -r $HADOOP_CONF_DIR conf")
    site = Path("conf/hdfs-site.xml")
    site.write_text(site.read_text().replace("</configuration>", trash))
    for name in "ab":
        cluster.put(f"/old/{name}", b"kept\n")
    moved = shell(
        "export HADOOP_CONF_DIR=conf; hadoop fs -rm -skipTrash /old/b; hadoop fs -rm -r /old"
    )
    assert moved.endswith("/.Trash/Current/old\n")
    assert cluster.get(moved.split()[-1]) == {"a": b"kept\n"}


def test_mrjob(cluster, shell):
    cluster.put("/words", b"a b c a\nb a d\na b c\n")
    job = ROOT / "examples/python/mrjob_top_words.py"
    printed = shell(f"""
        python3 {job} --no-conf -r hadoop --hadoop-streaming-jar streaming.jar \
            hdfs:///words --output-dir hdfs:///top --cat-output
    """)
    assert printed == cluster.records("/top").decode() == '"a"\t4\n"b"\t3\n"c"\t2\n'
