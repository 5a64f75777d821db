"""Runs Java programs on the jars that `.ci/check-hadoop` has fetched."""

import os
import select
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILT = Path(os.environ.get("CARGO_TARGET_DIR", ROOT / "target")) / "debug"


def java(jars: str, *arguments: str | Path) -> list[str]:
    """The command that runs Java with the jars of interop/`jars`/pom.xml."""
    if "IN_PRIVATE_NETWORK" not in os.environ:
        raise RuntimeError("run this through .ci/check-hadoop")
    return ["java", "-cp", f"{os.environ['INTEROP_JARS']}/{jars}/*", *map(str, arguments)]


class Server:
    """A Java program that prints a line when it is ready, and then one for each line it reads.

    It must end when its standard input does, so that it cannot outlive the tests.
    """

    def __init__(self, command: list[str], folder: Path) -> None:
        self.log = folder / "server.log"
        with self.log.open("wb") as log:
            self.process = subprocess.Popen(
                command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=log
            )
        self.greeting = self.answer()

    def answer(self) -> str:
        assert self.process.stdout
        ready = select.select([self.process.stdout], [], [], 600)[0]
        if not ready or not (line := self.process.stdout.readline()):
            self.stop()
            raise RuntimeError("the server did not answer:\n" + self.log.read_text()[-6000:])
        return line.decode().rstrip("\n")

    def ask(self, *words: object) -> str:
        """Sends the words as one line, with tabs between them."""
        assert self.process.stdin
        self.process.stdin.write("\t".join(map(str, words)).encode() + b"\n")
        self.process.stdin.flush()
        return self.answer()

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
