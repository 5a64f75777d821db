"""HBase's mini cluster with a Thrift2 gateway: see hbase/HBaseCluster.java."""

import subprocess
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from servers import Server, java

SOURCES = Path(__file__).parent / "hbase"
#: HBase reaches into these packages of the JDK.
OPENED = ["java.nio", "sun.nio.ch", "java.lang", "java.lang.reflect", "jdk.internal.misc"]


class Cell(NamedTuple):
    row: bytes
    family: bytes
    qualifier: bytes
    timestamp: int
    value: bytes


#: A region's first key, and its server.
Place = tuple[bytes, str]


class Cluster:
    """Servers are numbered as in `servers`, and a region is named by any of its keys."""

    def __init__(self, folder: Path, servers: int) -> None:
        self.folder = folder
        program, flag, jars = java("hbase")
        sources = sorted(SOURCES.glob("*.java"))
        subprocess.run(["javac", "-proc:none", flag, jars, "-d", folder, *sources], check=True)
        (folder / "log4j.properties").write_text(
            "log4j.rootLogger=WARN,out\n"
            "log4j.appender.out=org.apache.log4j.ConsoleAppender\n"
            "log4j.appender.out.target=System.err\n"
            "log4j.appender.out.layout=org.apache.log4j.TTCCLayout\n"
        )
        command = [program, flag, f"{folder}:{jars}", "-Xmx2g", "-XX:TieredStopAtLevel=1"]
        command += [f"--add-opens=java.base/{package}=ALL-UNNAMED" for package in OPENED]
        self.server = Server([*command, "HBaseCluster", str(servers)], folder)
        self.servers = self.server.greeting.split()
        self.address = self.gateway()

    def gateway(self, *flags: str, kind: str = "thrift2", port: int = 0) -> str:
        """Starts one more, and returns its address."""
        return self.server.ask("gateway", kind, port, *flags)

    def ask(self, *words: str | int | bytes | Path) -> list[Place]:
        """Most commands answer with the table's regions."""
        answer = self.server.ask(*(one.hex() if isinstance(one, bytes) else one for one in words))
        places = (place.split("@") for place in answer.split())
        return [(bytes.fromhex(key), server) for key, server in places]

    def create(
        self, table: str, cells: Iterable[Cell], keys: Sequence[bytes] = (), copies: int = 1
    ) -> str:
        """Makes a table whose regions are cut at `keys`, and returns its URL."""
        self.ask("create", table, copies, *keys)
        with open(self.folder / "cells", "w") as file:
            for cell in cells:
                print(*(x.hex() if isinstance(x, bytes) else x for x in cell), sep="\t", file=file)
        self.ask("load", table, self.folder / "cells")
        return f"hbase://{self.address}/{table}"

    def clump(self, table: str) -> list[Place]:
        """Gives each server an equal run of neighbouring regions."""
        regions = self.ask("regions", table)
        for index, (key, _) in enumerate(regions):
            self.ask("move", table, key, index * len(self.servers) // len(regions))
        return self.ask("regions", table)
