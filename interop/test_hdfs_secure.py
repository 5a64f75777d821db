"""A cluster with Kerberos, SASL and HTTPS, which trimtab enters with a delegation token."""

import subprocess
from pathlib import Path

import pytest

from hdfs_cluster import DATANODES, Cluster
from test_hdfs import TEXT, fails, run

CERTIFICATES = f"""
    new='openssl req -x509 -newkey rsa:2048 -nodes -days 2'
    $new -subj /CN=authority -keyout authority.key -out authority.pem
    $new -subj /CN=localhost -keyout own.key -out own.pem -CA authority.pem -CAkey authority.key \\
        -addext basicConstraints=CA:false -addext subjectAltName=IP:{",IP:".join(DATANODES)}
    openssl pkcs12 -export -in own.pem -inkey own.key -out keys.p12 -passout pass:password
"""


@pytest.fixture
def cluster(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("secure")
    subprocess.run(["bash", "-ec", CERTIFICATES], cwd=folder, check=True)
    cluster = Cluster(folder, "hadoop.security.authentication=kerberos")
    monkeypatch.setenv("HADOOP_CONF_DIR", str(cluster.conf))
    monkeypatch.setenv("SSL_CERT_FILE", str(folder / "authority.pem"))
    yield cluster
    cluster.server.stop()


def test_a_token_opens_the_cluster_and_is_never_shown(cluster, monkeypatch):
    text = TEXT[: 9 * 300_000]
    cluster.put("/in", text)
    token = cluster.ask("token")
    said = fails("sort hdfs:///in -o -", "TRIMTAB_HDFS_TOKEN")
    for wrong in [token[:-40], token[:60] + token[60:70].swapcase() + token[70:]]:
        said += fails("sort hdfs:///in -o -", "hdfs:///in", TRIMTAB_HDFS_TOKEN=wrong)

    monkeypatch.setenv("TRIMTAB_HDFS_TOKEN", token)
    said += fails("sort hdfs:///in -o -", "certificate", SSL_CERT_FILE=f"{cluster.folder}/own.pem")
    cluster.ask("fail-over")
    run("sort hdfs:///in -o swebhdfs://mini/out --executor processes")
    assert cluster.records("/out") == text
    said += "".join(body.decode() for name, body in cluster.get("/out").items() if "report" in name)

    for datanode in DATANODES:
        cluster.ask("stop-datanode", datanode)
    said += fails("sort hdfs:///in -o - --retries 0", "no datanode", "report")
    said += "".join(path.read_text() for path in Path("state").rglob("report.*"))
    assert "Stage" in said and token[10:40] not in said
