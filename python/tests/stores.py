"""s3:// against a real server. `.ci/check-stores` starts one and runs these."""

import gzip
import http.client
import json
import os
import re
import signal
import socket
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

import trimtab
from conftest import ROOT

BUILT = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug"
NODES = "--local-nodes a,b,c --workers 3"
EXECUTORS = ["--executor threads", "--executor processes"]


def numbered(count):
    return b"".join(b"%08d\n" % number for number in range(count))


def curl(method, target, *more, body=b""):
    """A client that shares no code with trimtab's."""
    user = os.environ["AWS_ACCESS_KEY_ID"] + ":" + os.environ["AWS_SECRET_ACCESS_KEY"]
    command = ["curl", "-sSf", "-X", method, "--aws-sigv4", "aws:amz:us-east-1:s3", "-u", user]
    command += ["-H", "x-amz-content-sha256: UNSIGNED-PAYLOAD", "-H", "content-type: text/plain"]
    command += ["--data-binary", "@-"] if method == "PUT" else []
    url = f"{os.environ['AWS_ENDPOINT_URL']}/bucket{target}"
    return subprocess.run([*command, *more, url], input=body, stdout=-1, check=True).stdout


class Folder:
    def __init__(self):
        assert os.environ["AWS_ENDPOINT_URL"].startswith("http://127.0.0.1:")
        self.key = os.urandom(6).hex()
        self.url = f"s3://bucket/{self.key}"

    def put(self, name, body):
        curl("PUT", f"/{self.key}/{name}", body=body)

    def get(self, name):
        return curl("GET", f"/{self.key}/{name}")

    def list(self, folder):
        listing = curl("GET", f"?list-type=2&prefix={self.key}%2F{folder}%2F").decode()
        return sorted(re.findall(f"<Key>{self.key}/{folder}/(.*?[^/])</Key>", listing))

    def records(self, folder):
        names = self.list(folder)
        assert "_SUCCESS" in names and "_UNFINISHED" not in names
        return b"".join(self.get(f"{folder}/{name}") for name in names if name.startswith("part-"))

    def open_uploads(self):
        return curl("GET", "?uploads=").decode().count(f"{self.key}/")


@pytest.fixture
def s3():
    return Folder()


def start(script, **variables):
    environment = os.environ | {"PATH": f"{BUILT}:{os.environ['PATH']}"} | variables
    return subprocess.Popen(["bash", "-c", script], env=environment, stdout=-1, stderr=-1)


def run(script, **variables):
    process = start(script, **variables)
    out, errors = process.communicate(timeout=200)
    assert process.returncode == 0, errors.decode()
    return out


def fails(script, *says, **variables):
    process = start(script, **variables)
    out, errors = process.communicate(timeout=200)
    assert process.returncode in (1, 2) and not out, errors
    assert all(phrase in errors.decode() for phrase in says), errors.decode()
    assert not any(Path().glob("*:")), "a URL became a folder"
    return errors.decode()


@pytest.fixture
def proxy():
    """Stands before the server. `meddle` sees each request, and may give a status to refuse it."""
    real = os.environ["AWS_ENDPOINT_URL"].removeprefix("http://")

    class Handler(BaseHTTPRequestHandler):
        def forward(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            server.seen.append(f"{self.command} {self.path}")
            if status := server.meddle(f"{self.command} {self.path}"):
                # As S3 does, it echoes the request.
                echo = f"<Error><Code>Refused</Code><Request>{self.headers}</Request></Error>"
                headers, body = [("content-length", len(echo))], echo.encode()
            else:
                connection = http.client.HTTPConnection(real)
                connection.request(self.command, self.path, body, dict(self.headers))
                response = connection.getresponse()
                status, headers, body = response.status, response.getheaders(), response.read()
            self.send_response_only(status)
            for name, value in headers:
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else body)

        do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    server.seen, server.meddle = [], lambda request: None
    server.variables = {"AWS_ENDPOINT_URL": f"http://127.0.0.1:{server.server_port}"}
    threading.Thread(target=server.serve_forever, daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_folders_patterns_and_compressed_objects_read_as_files_do(s3):
    files = {
        "a/1.log": b"one\r\n",
        "a/deep/2.log": b"two",
        "a.b/3.log.gz": gzip.compress(numbered(70_000)),
        "a.b/no-extension": gzip.compress(os.urandom(300_000).hex("\n", 8).encode()),
        "a.b/large": numbered(300_000),
        "a/_temporary/4.log": b"hidden\n",
        "a/.5.log": b"hidden\n",
        "a/empty.log": b"",
    }
    for name, body in files.items():
        s3.put(name, body)
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        Path("in", name).write_bytes(body)
    for tail in ["", "/", "/a", "/a/1.log", "/a*", "/*/*.log", "/**/*.log", "/a/_*", "/a.?/[3l]*"]:
        expected = run(f"trimtab run 'in{tail}' --map cat -o -")
        for flags in EXECUTORS:
            job = f"trimtab run '{s3.url}{tail}' --map cat -o - --workers 5 --memory 16M {flags}"
            assert expected and run(job) == expected, job
    assert run(f"trimtab sort {s3.url.replace('s3', 's3a', 1)}/a -o -") == b"one\ntwo\n"
    fails(f"trimtab sort {s3.url}/a/1 -o -", "a/1 does not exist")
    fails(f"trimtab sort '{s3.url}/*.csv' -o -", "no file matches")
    fails("trimtab sort s3://no-such-bucket/a -o -", "s3://no-such-bucket/a")
    s3.put("cut.gz", files["a.b/3.log.gz"][:9000])
    fails(f"trimtab sort {s3.url}/cut.gz -o -", "cut.gz", "truncated")


def test_a_listing_of_several_pages(s3, proxy):
    Path("in.csv").write_bytes(b"n,m\n" + b"".join(b"%d,%d\n" % (n, n) for n in range(1100)))
    run(f"trimtab sort in.csv --key n -o {s3.url}/out.csv --partition-by n")
    rows = run(
        f"trimtab sort {s3.url}/out.csv --key n --output-format jsonl -o -", **proxy.variables
    )
    rows = [json.loads(row) for row in rows.splitlines()]
    assert rows == [{"m": n, "n": n} for n in sorted(map(str, range(1100)))]
    assert any("continuation-token" in request for request in proxy.seen)


@pytest.mark.parametrize("executor", EXECUTORS)
@pytest.mark.parametrize("extension", ["csv", "tsv", "jsonl", "parquet"])
def test_every_format_goes_out_and_comes_back(s3, extension, executor):
    rows = "".join(f'{n:06},"a\n""{n * 7919}"""\n' for n in range(60_000))
    Path("in.csv").write_text("n,text\n" + rows)
    expected = run("trimtab sort in.csv --key n --output-format jsonl -o -")
    for name, flags in [("plain", ""), ("packed", "--compress zstd")]:
        out = f"{s3.url}/{name}.{extension}"
        run(f"trimtab sort in.csv --key n -o {out} {flags} {executor}")
        for cache in ["", "--cache cache --block-size 4K --group-blocks 32"]:
            job = f"trimtab sort {out} --key n --output-format jsonl -o - {NODES} {executor}"
            assert run(f"{job} {cache}") == expected


def test_large_parts_go_in_pieces_and_success_comes_last(s3, proxy):
    text = numbered(2_200_000)
    Path("in").write_bytes(text)
    run(f"trimtab sort in --workers 1 -o {s3.url}/out", **proxy.variables)
    assert s3.records("out") == text and s3.open_uploads() == 0
    writes = [request for request in proxy.seen if request.startswith(("PUT", "POST"))]
    assert sum("partNumber" in request for request in writes) == 3
    assert writes[-1].endswith("/out/_SUCCESS")
    assert b"Stage 1" in run(f"trimtab report {s3.url}/out")


@pytest.mark.parametrize("refused", ["partNumber=2", "POST .*uploadId", "PUT .*json", "PUT .*SUCC"])
def test_a_failed_upload_leaves_nothing(s3, proxy, refused):
    Path("in").write_bytes(numbered(2_200_000))
    proxy.meddle = lambda request: re.search(refused, request) and 403
    fails(f"trimtab sort in --workers 1 -o {s3.url}/out", "Refused", **proxy.variables)
    assert (s3.list("out"), s3.open_uploads()) == ([], 0)


def test_a_failed_job_leaves_nothing(s3):
    s3.put("in", b"a\n")
    fails(f"trimtab run {s3.url}/in --map 'cat; exit 3' -o {s3.url}/out", "status 3")
    assert s3.list("out") == []


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_upload_never_looks_complete(s3, proxy, ending):
    Path("in").write_bytes(numbered(2_200_000))

    def interrupt(request):
        if "partNumber=2" in request:
            job.send_signal(ending)
            # Longer than the command waits for a job that is not uploading.
            threading.Event().wait(4 if ending == signal.SIGINT else 0)

    proxy.meddle = interrupt
    job = start(f"exec trimtab sort in --workers 1 --scratch . -o {s3.url}/out", **proxy.variables)
    job.communicate(timeout=200)
    assert job.returncode == -ending
    if ending == signal.SIGINT:
        assert (s3.list("out"), s3.open_uploads()) == ([], 0)
    else:
        assert "_SUCCESS" not in s3.list("out") and s3.open_uploads() == 1
        s3.put("out/part-00001", b"one of the parts\n")
        for inputs in ["out", "out/part-*", ""]:
            fails(f"trimtab sort '{s3.url}/{inputs}' -o -", "has not finished")
        fails(f"trimtab sort in -o {s3.url}/out", "is not empty")


def test_of_two_jobs_with_one_output_the_later_fails(s3):
    Path("in").write_text("a\n")
    other = f"echo other | trimtab sort - -o {s3.url}/out"
    fails(f"trimtab run in --map 'cat; {other}' --workers 1 -o {s3.url}/out", "is not empty")
    assert s3.records("out") == b"other\n"


def test_retries_are_made_and_bounded(s3, proxy):
    text = numbered(100_000)
    s3.put("in.gz", gzip.compress(text))
    proxy.meddle = lambda request: proxy.seen.count(request) in (1, 2) and 503
    run(f"trimtab sort {s3.url}/in.gz -o {s3.url}/out", **proxy.variables)
    assert s3.records("out") == text
    proxy.seen.clear()
    proxy.meddle = lambda request: re.match("GET .*in.gz", request) and 503
    message = fails(f"trimtab sort {s3.url}/in.gz -o -", "in.gz", "503", **proxy.variables)
    assert "damaged" not in message and len(proxy.seen) < 12


def test_an_object_that_changes_during_a_job_fails_it(s3, proxy):
    s3.put("in", numbered(500_000))

    def replace(request):
        if request.startswith("GET") and proxy.seen.count(request) == 5:
            s3.put("in", numbered(500_000).replace(b"1", b"2"))

    proxy.meddle = replace
    job = f"trimtab sort {s3.url}/in --workers 1 --memory 4M -o -"
    fails(job, "changed while it was being read", **proxy.variables)


@pytest.mark.parametrize("executor", EXECUTORS)
def test_a_second_pass_reads_from_the_cache_and_is_never_stale(s3, executor):
    text = numbered(700_000)
    flags = f"{NODES} {executor} --cache cache --block-size 8K --group-blocks 16"
    flags += " --balance chop --placement remote-mapper=1000000"
    s3.put("in", text)
    for out in ["first", "second"]:
        run(f"trimtab sort {s3.url}/in -o {s3.url}/{out} {flags}")
        assert s3.records(out) == text
    reads = json.loads(s3.get("second/_balancer/report.json"))["reads"]
    total = {name: sum(node[name] for node in reads) for name in reads[0] if name != "node"}
    assert len(reads) == 3 and total["source_bytes"] < 0.05 * len(text)
    assert total["local_tasks"] >= 0.95 * total["tasks"]
    s3.put("in", b"!" + text[1:])
    assert run(f"trimtab sort {s3.url}/in -o - {flags}") == b"!" + text[1:]


def test_what_a_store_cannot_do_is_refused_before_any_work(s3, proxy):
    Path("in.csv").write_text("a,b\n1,2\n")
    s3.put("taken/notes", b"mine")
    job = "trimtab run in.csv --map 'touch worked; cat'"
    fails(f"{job} -o {s3.url}/new --overwrite", "--overwrite needs a file system")
    fails(f"{job} -o {s3.url}/taken", "is not empty")
    fails(f"{job} -o {s3.url}/taken/notes", "is not empty")
    fails(f"{job} -o out --malformed {s3.url}/bad", "needs a file system")
    fails(f"{job} -o out --cache {s3.url}/cache", "--cache needs a file system")
    fails(f"{job} -o out --scratch {s3.url}/scratch", "needs a file system")
    fails(f"trimtab plan in.csv --map 'touch worked' --reducers 2 -o {s3.url}/p", "file system")
    proxy.meddle = lambda request: request.startswith("PUT") and 403
    fails(f"{job} -o {s3.url}/new", "cannot write", **proxy.variables)
    with pytest.raises(trimtab.Error, match="a table needs a file system"):
        trimtab.read_csv("in.csv").write_table(f"{s3.url}/table", key="a", partitions=2)
    with pytest.raises(trimtab.Error, match="a table needs a file system"):
        trimtab.Table(f"{s3.url}/table")
    assert not Path("worked").exists() and s3.list("taken") == ["notes"] and not s3.list("new")


def test_without_credentials_nobody_is_asked_for_any(s3, proxy):
    with socket.create_server(("127.0.0.1", 0)) as metadata:
        address = f"http://127.0.0.1:{metadata.getsockname()[1]}"
        job = f"unset AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY; trimtab sort {s3.url}/in -o -"
        says = ["no credentials", "AWS_ACCESS_KEY_ID", "TRIMTAB_INSTANCE_CREDENTIALS"]
        fails(job, *says, AWS_METADATA_ENDPOINT=address, **proxy.variables)
        metadata.setblocking(False)
        with pytest.raises(BlockingIOError):
            metadata.accept()
    assert proxy.seen == []


def test_credentials_appear_in_no_message_or_report(s3, proxy):
    s3.put("in", b"a\n")
    job = f"trimtab sort {s3.url}/in"
    said = fails(f"{job} -o -", "SignatureDoesNotMatch", AWS_SECRET_ACCESS_KEY="wrong-secret")
    said += fails("trimtab sort s3://name:wrong-secret@bucket/in -o -", "from the environment")
    proxy.meddle = lambda request: request.startswith("GET") and 403
    said += fails(f"{job} -o -", "Refused", "report", **proxy.variables)
    said += fails(f"{job} -o -", "Refused", AWS_SESSION_TOKEN="wrong-secret", **proxy.variables)
    said += run(f"{job} -o out --cache cache 2>&1").decode()
    kept = [path for folder in ["state", "out"] for path in Path(folder).rglob("report.*")]
    assert len(kept) >= 4
    said += "".join(path.read_text() for path in kept)
    secrets = ["wrong-secret", os.environ["AWS_ACCESS_KEY_ID"], os.environ["AWS_SECRET_ACCESS_KEY"]]
    assert not [secret for secret in secrets if secret in said]


def test_a_rust_job(s3):
    s3.put("in/text", b"to be or not to be\n")
    run(f"{BUILT}/examples/wordcount {s3.url}/in {s3.url}/out --executor processes")
    assert sorted(s3.records("out").splitlines()) == [b"be\t2", b"not\t1", b"or\t1", b"to\t2"]


def test_python_jobs(s3):
    rows = [{"day": n % 3, "n": n} for n in range(1000)]
    trimtab.from_items(rows).write_parquet(f"{s3.url}/rows", partition_by="day")
    stored = trimtab.read_parquet(f"{s3.url}/rows").sort("n")
    assert stored.collect(cache="cache") == rows
    result = stored.map(lambda row: str(row["n"])).write_lines(f"{s3.url}/out", cache="cache")
    assert [node["source_bytes"] for node in result.report.to_dict()["reads"]] == [0]
    assert trimtab.read_lines(f"{s3.url}/out").collect() == [str(n) for n in range(1000)]
    with pytest.raises(trimtab.Error, match="is not empty"):
        stored.write_jsonl(f"{s3.url}/out")


def test_a_forked_child_has_clients_of_its_own(s3, python):
    s3.put("in", b"a\n")
    script = f"""
        import os, trimtab
        print(trimtab.read_lines("{s3.url}/in").collect(), flush=True)
        if os.fork() == 0:
            print(trimtab.read_lines("{s3.url}/in").collect(), flush=True)
        else:
            os.wait()
    """
    assert python(script) == "['a']\n['a']\n"


def test_units_are_deployed_submitted_and_fetched_by_workers(s3, monkeypatch):
    monkeypatch.setenv("TRIMTAB_UNIT_STORE", f"{s3.url}/units")
    assert run("trimtab unit list") == b""
    for version in ["1", "2"]:
        Path("job.py").write_text(f"def version(): return {version}\nprint('ran', version())")
        run(f"trimtab unit deploy a:{version} job.py")
    fails("trimtab unit deploy a:2 job.py", "deployed already")
    assert re.findall(rb"a:\S+", run("trimtab unit list")) == [b"a:1.0.0", b"a:2.0.0"]
    assert run("trimtab submit a job") == b"ran 2\n"
    tasks = [trimtab.Task("job:version", units=unit) for unit in ["a:1", "a"]]
    assert trimtab.compute(tasks).result() == [1, 2]
    assert run("trimtab unit undeploy a:2 && trimtab submit a job") == b"ran 1\n"
    fails("trimtab submit a:2 job", "not deployed")
    assert len(s3.list("units")) == 4
    run("trimtab unit undeploy a:1 --purge && trimtab unit undeploy a:2 --purge")
    assert s3.list("units") == []
