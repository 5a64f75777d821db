"""HDFS's mini cluster, with Hadoop's own client to put files there and to get them back."""

import re
import tempfile
from pathlib import Path

from servers import ROOT, Server, java

DATANODES = ["127.0.0.1", "127.0.0.2", "127.0.0.3"]


class Cluster:
    """`settings` are the servers', as `NAME=VALUE`."""

    def __init__(self, folder: Path, *settings: str) -> None:
        self.folder, self.conf = folder, folder / "conf"
        self.conf.mkdir()
        command = java("hadoop", "-Xmx2g", ROOT / "interop/hadoop/Hdfs.java", *settings)
        command[command.index("-cp") + 1] += f":{self.conf}"
        self.server = Server(command, folder)

    def address(self, kind: str, namenode: str = "one") -> str:
        """`kind` is rpc, http or https."""
        name = f"dfs.namenode.{kind}-address.mini.{namenode}"
        found = re.search(f"{name}</name><value>(.*?)<", (self.conf / "hdfs-site.xml").read_text())
        assert found
        return found[1]

    def ask(self, *words: object) -> str:
        answer = self.server.ask(*words)
        assert not answer.startswith("failed"), f"{answer}\n{self.server.log.read_text()[-3000:]}"
        return answer

    def put(self, path: str, body: bytes, copies: int = 3, block: int = 1 << 20) -> None:
        with tempfile.NamedTemporaryFile(dir=self.folder) as local:
            local.write(body)
            local.flush()
            self.ask("put", local.name, path, copies, block)

    def get(self, folder: str) -> dict[str, bytes]:
        """Every file at any depth. A folder's name ends in a slash."""
        with tempfile.TemporaryDirectory(dir=self.folder) as local:
            self.ask("get", folder, f"{local}/copy")
            top = Path(local, "copy")
            return {
                f"{path.relative_to(top)}{'/' * path.is_dir()}": (
                    b"" if path.is_dir() else path.read_bytes()
                )
                for path in sorted(top.rglob("*"))
            }

    def records(self, folder: str) -> bytes:
        files = self.get(folder)
        assert "_SUCCESS" in files
        return b"".join(body for name, body in files.items() if name.startswith("part-"))
