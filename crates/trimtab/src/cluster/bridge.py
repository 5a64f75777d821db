"""Carries a coordinator's packets through Ray, to and among one actor on each node.

It also reserves the nodes' CPUs, and installs the coordinator's program there. It decides nothing
about tasks, and cannot read the packets. Its standard input is a socket to the coordinator.
"""

import asyncio
import contextlib
import fcntl
import hashlib
import itertools
import json
import logging
import os
import platform
import queue
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

#: A frame starts with a peer and a length.
HEADER, HEADER_SIZE = "<IQ", 12
COORDINATOR, BRIDGE, SEVERAL = 0, 2**32 - 1, 2**32 - 2
#: Ray puts a larger argument in its object store. That is slower than sending it with the call,
#: unless several nodes want it, which then fetch it from each other.
LARGEST_INLINE = 96_000
#: How many programs a node keeps for later runs.
KEPT_PROGRAMS = 4
#: How often a node's actor may die within that many seconds before the node is left alone.
STRIKES, STRIKE_SECONDS = 3, 600
#: Seconds: between looks at the cluster; for which an idle engine keeps its CPUs; for which the
#: first nodes wait for the others; and for which a job waits when no node is left.
LOOK, LINGER, STRAGGLE, DESERTED = 0.5, 2.0, 10.0, 30.0

Frames = list[tuple[int, bytes]]


class Refused(Exception):
    """No job can run. The text is for the user."""


class Relay:
    """A node's actor. It starts the agent, which clears up when their socket closes."""

    def __init__(self, session: str, number: int) -> None:
        self.session, self.number = session, number
        self.outbox: queue.SimpleQueue[tuple[int, bytes] | None] = queue.SimpleQueue()
        self.writing = threading.Lock()
        self.peers: dict[int, Any] = {}
        #: For each peer to which a call is under way.
        self.unsent: dict[int, list[bytes]] = {}
        self.sorting = threading.Lock()
        cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        # By host, since a lock on a folder does not reach across NFS.
        self.programs = Path(cache, "trimtab", "programs", socket.gethostname())

    def describe(self, digest: str) -> tuple[str, bool]:
        """The kind of machine, and whether it has the program."""
        self.programs.mkdir(0o700, parents=True, exist_ok=True)
        self.root = self.programs / digest
        # Shared by all who use a program. Only one who is alone removes any.
        self.in_use = os.open(self.programs, os.O_RDONLY)
        with contextlib.suppress(OSError):
            fcntl.flock(self.in_use, fcntl.LOCK_EX | fcntl.LOCK_NB)
            for old in sorted(self.programs.iterdir(), key=os.path.getmtime)[:-KEPT_PROGRAMS]:
                shutil.rmtree(old)
        fcntl.flock(self.in_use, fcntl.LOCK_SH)
        return machine(), self.root.exists()

    def install(self, files: dict[str, bytes]) -> None:
        with tempfile.TemporaryDirectory(dir=self.programs) as partial:
            for name, content in files.items():
                path = Path(partial, "whole", name)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
                path.chmod(0o700)
            with contextlib.suppress(OSError):  # Another run was faster.
                Path(partial, "whole").rename(self.root)

    def start(self, first: dict[str, Any]) -> None:
        self.root.touch()
        command = [str(self.root / "exe")]
        if first["module"]:
            path = f"import sys; sys.path[0] = {str(self.root)!a}"
            command = [sys.executable, "-c", f"{path}; from {first['module']} import main; main()"]
        self.socket, theirs = socket.socketpair()
        # Ray kills a dying actor's children and process group, but the agent must clear up.
        shielded = ["/bin/sh", "-c", '"$@"; exit', "sh", *command, first["flag"]]
        self.agent = subprocess.Popen(
            shielded, stdin=theirs.fileno(), stderr=subprocess.PIPE, start_new_session=True
        )
        theirs.close()
        assert self.agent.stderr
        self.stream = self.socket.makefile("rb")
        welcome = {"number": self.number, "command": command, "settings": first["settings"]}
        with contextlib.suppress(ConnectionError):
            self.deliver(framed(BRIDGE, json.dumps(welcome).encode()))
            if self.read():
                threading.Thread(target=self.route, daemon=True).start()
                threading.Thread(target=self.echo, daemon=True).start()
                return
        said = self.agent.stderr.read().decode(errors="replace").strip()
        raise RuntimeError(f"{said} (exit status {self.agent.wait()})")

    def echo(self) -> None:
        for line in self.agent.stderr or ():
            os.write(2, line)

    def read(self) -> tuple[int, bytes] | None:
        header = self.stream.read(HEADER_SIZE)
        if len(header) < HEADER_SIZE:
            return None
        peer, length = struct.unpack(HEADER, header)
        packet = self.stream.read(length)
        return (peer, packet) if len(packet) == length else None

    def route(self) -> None:
        pool = ThreadPoolExecutor(256)
        with contextlib.suppress(ConnectionError):
            while frame := self.read():
                if frame[0] == COORDINATOR:
                    self.outbox.put(frame)
                    continue
                with self.sorting:
                    is_first = frame[0] not in self.unsent
                    self.unsent.setdefault(frame[0], []).append(framed(self.number, frame[1]))
                if is_first:
                    pool.submit(self.forward, frame[0])
        self.outbox.put(None)

    def forward(self, peer: int) -> None:
        """A call costs milliseconds, so all that gathers during one goes with the next."""
        import ray

        while True:
            with self.sorting:
                if not (frames := self.unsent.pop(peer)):
                    return
                self.unsent[peer] = []
            try:
                if peer not in self.peers:
                    self.peers[peer] = ray.get_actor(f"{self.session}-{peer}")
                ray.get(self.peers[peer].deliver.remote(*pieces(b"".join(frames))))
            except Exception:
                self.outbox.put((peer, b""))

    def deliver(self, *stream: bytes) -> None:
        with self.writing:
            for piece in stream:
                self.socket.sendall(piece)

    def collect(self) -> Frames | None:
        """What is for the coordinator, and the peers that cannot be reached. None at the end."""
        frames = [self.outbox.get()]
        while not self.outbox.empty():
            frames.append(self.outbox.get())
        return None if None in frames else [frame for frame in frames if frame]

    def stop(self) -> None:
        self.socket.shutdown(socket.SHUT_WR)
        self.agent.wait()


def framed(peer: int, packet: bytes) -> bytes:
    return struct.pack(HEADER, peer, len(packet)) + packet


def pieces(stream: bytes) -> list[bytes]:
    return [stream[at : at + LARGEST_INLINE] for at in range(0, len(stream), LARGEST_INLINE)]


def machine() -> str:
    return f"{platform.system()} on {platform.machine()}"


def read_program(paths: list[str]) -> tuple[str, dict[str, bytes]]:
    """Its content hash and its files."""
    files, digest = {}, hashlib.sha256()
    for top in map(Path, paths):
        for path in sorted(top.rglob("*")) if top.is_dir() else [top]:
            if path.is_file() and "__pycache__" not in path.parts:
                name = str(path.relative_to(top.parent))
                files[name] = content = path.read_bytes()
                digest.update(f"{name}\0{len(content)}\0".encode())
                digest.update(content)
    return digest.hexdigest()[:32], files


class Member:
    """A node on which we have, or are starting, an actor."""

    def __init__(self, number: int, node: dict[str, Any], name: str, aliases: list[str]) -> None:
        self.number, self.name, self.aliases = number, name, aliases
        self.id: str = node["NodeID"]
        self.cpus = int(node["Resources"]["CPU"])
        #: Pieces of frames, or references to whole ones.
        self.inbox: asyncio.Queue[list[Any]] = asyncio.Queue()
        self.actor: Any = None
        self.life: asyncio.Task[None] | None = None
        self.is_up = False
        #: The placement group that holds its CPUs, their number, and what the coordinator was told.
        self.group: Any = None
        self.slots, self.told = 0, 0


class Bridge:
    def __init__(self, first: dict[str, Any], writer: asyncio.StreamWriter) -> None:
        import ray

        self.ray, self.first, self.writer = ray, first, writer
        self.session = f"trimtab-{os.urandom(8).hex()}"
        self.digest, self.files = read_program(first["files"])
        self.program: Any = None
        self.members: dict[int, Member] = {}
        self.started = 0
        self.strikes: dict[str, list[float]] = {}
        #: The number of the coordinator's call for CPUs while it has jobs, and of the last one met.
        self.call: int | None = None
        self.met: int | None = None
        self.refusal: str | None = None
        self.last_trouble = ""
        self.judging: set[asyncio.Task[None]] = set()
        self.stirred = asyncio.Event()

    def tell(self, **news: Any) -> None:
        self.writer.write(framed(BRIDGE, json.dumps(news).encode()))

    async def listen(self, reader: asyncio.StreamReader) -> None:
        while frame := await read(reader):
            if frame[0] == BRIDGE:
                said = json.loads(frame[1])
                self.call = said.get("call", self.call)
                if member := self.members.get(said.get("unfit")):
                    self.refuse(member, said["why"])
                self.stirred.set()
                continue
            peers, stream = self.unpack(*frame)
            for member in filter(None, map(self.members.get, peers)):
                member.inbox.put_nowait(stream)

    def unpack(self, to: int, packet: bytes) -> tuple[tuple[int, ...], list[Any]]:
        """Who gets a packet of the coordinator's, and in what form."""
        if to != SEVERAL:
            return (to,), pieces(framed(COORDINATOR, packet))
        (count,) = struct.unpack_from("<I", packet)
        frame = framed(COORDINATOR, packet[4 + 4 * count :])
        shared = self.ray.put(frame) if len(frame) > LARGEST_INLINE else frame
        return struct.unpack_from(f"<{count}I", packet, 4), [shared]

    async def manage(self) -> None:
        """Keeps the members and their CPUs in step with the cluster and the coordinator's needs."""
        needed = peopled = unjoined = time.monotonic()
        has_warned = False
        while True:
            # An engine that has its CPUs, and was idle only briefly, need not wait for a look.
            is_warm = self.met is not None and any(one.told for one in self.members.values())
            if (
                self.call not in (None, self.met)
                and is_warm
                and all(one.slots == one.told and one.is_up for one in self.members.values())
            ):
                self.met = self.call
                self.tell(ready=self.met)
            self.stirred.clear()
            nodes = [node for node in await asyncio.to_thread(self.ray.nodes) if node["Alive"]]
            call, now, alive = self.call, time.monotonic(), {node["NodeID"] for node in nodes}
            # A call to a frozen node may never fail.
            for member in [one for one in self.members.values() if one.id not in alive]:
                self.lose(member.number)
            usable = [node for node in nodes if self.is_usable(node)]
            if call is None:
                peopled = unjoined = now
                for member in self.members.values() if now > needed + LINGER else ():
                    self.release(member)
            else:
                needed = now
                await self.reserve(usable, nodes)
                self.announce()
                has_joined = any(one.told for one in self.members.values())
                unjoined = unjoined if has_joined else now
                peopled = now if usable else peopled
                if self.refusal:
                    raise Refused(self.refusal)
                if now > peopled + DESERTED:
                    raise Refused(f"the cluster has no working node with a CPU{self.last_trouble}")
                if (
                    usable
                    and not any(one.slots for one in self.members.values())
                    and not has_warned
                ):
                    has_warned = True
                    print("trimtab: waiting for Ray to grant a CPU", file=sys.stderr)
                is_whole = all(one.is_up for one in self.members.values())
                # Ray keeps it in memory for as long as we refer to it.
                self.program = None if is_whole else self.program
                if has_joined and self.met != call and (is_whole or now > unjoined + STRAGGLE):
                    self.met = call
                    self.tell(ready=call)
            with contextlib.suppress(asyncio.TimeoutError):
                await asyncio.wait_for(self.stirred.wait(), LOOK)

    def is_usable(self, node: dict[str, Any]) -> bool:
        since = time.monotonic() - STRIKE_SECONDS
        strikes = [when for when in self.strikes.get(node["NodeID"], []) if when > since]
        return bool(node["Resources"].get("CPU", 0) >= 1 and len(strikes) < STRIKES)

    async def reserve(self, usable: list[dict[str, Any]], nodes: list[dict[str, Any]]) -> None:
        """Asks for the free CPUs of the nodes on which we have none, evenly up to `workers`."""
        from ray._private.state import available_resources_per_node
        from ray.util import placement_group

        known = {member.id: member for member in self.members.values()}
        lacking = [n for n in usable if n["NodeID"] not in known or not known[n["NodeID"]].slots]
        room = (self.first["workers"] or sys.maxsize) - sum(one.slots for one in known.values())
        if not lacking or room <= 0:
            return
        available = await asyncio.to_thread(available_resources_per_node)
        free = {n["NodeID"]: int(available.get(n["NodeID"], {}).get("CPU", 0)) for n in lacking}
        lacking = sorted(lacking, key=lambda node: (free[node["NodeID"]], node["NodeID"]))
        asked = []
        for place, node in enumerate(lacking):
            slots = min(free[node["NodeID"]], room // (len(lacking) - place))
            if slots > 0:
                room -= slots
                member = known.get(node["NodeID"]) or self.enlist(node, nodes)
                pin = [{"ray.io/node-id": member.id}]
                member.group = placement_group([{"CPU": slots}], bundle_label_selector=pin)
                asked.append((member, member.group, slots))
        deadline = time.monotonic() + 2
        for member, group, slots in asked:
            left = max(1, round(deadline - time.monotonic()))
            is_granted = False
            # It raises if the member is lost meanwhile, and its group removed.
            with contextlib.suppress(Exception):
                is_granted = await asyncio.to_thread(group.wait, left)
            if is_granted and member.group is group:
                member.slots = slots
            else:
                self.release(member)

    def release(self, member: Member) -> None:
        if member.group:
            self.ray.util.remove_placement_group(member.group)
        member.group, member.slots = None, 0

    def announce(self) -> None:
        for one in self.members.values():
            if one.is_up and one.told != one.slots:
                one.told = one.slots
                fields = ("number", "name", "aliases", "slots", "cpus")
                self.tell(granted={field: getattr(one, field) for field in fields})

    def enlist(self, node: dict[str, Any], nodes: list[dict[str, Any]]) -> Member:
        """A node's name decides which keys and blocks are at home there, so it should last."""
        host = node["NodeManagerHostname"]
        is_alone = sum(other["NodeManagerHostname"] == host for other in nodes) == 1
        name = node["Labels"].get("trimtab/node") or (host if is_alone else None)
        if name is None or any(other.name == name for other in self.members.values()):
            name = f"{name or host}-{node['NodeID'][:8]}"
        self.started += 1
        aliases = [host, node["NodeManagerAddress"]] if is_alone else []
        member = self.members[self.started] = Member(self.started, node, name, aliases)
        member.life = asyncio.create_task(self.live(member))
        return member

    async def live(self, member: Member) -> None:
        try:
            await self.start(member)
            member.is_up = True
            self.stirred.set()
            sending = asyncio.create_task(self.send(member))
            try:
                while (frames := await member.actor.collect.remote()) is not None:
                    for peer, packet in frames:
                        if peer == COORDINATOR:
                            self.writer.write(framed(member.number, packet))
                        else:
                            self.judging.add(task := asyncio.create_task(self.judge(member, peer)))
                            task.add_done_callback(self.judging.discard)
            finally:
                sending.cancel()
        except self.ray.exceptions.RayError as error:
            self.last_trouble = f"; the node {member.name} last failed with: {error}"
        except Exception as error:
            why = error if isinstance(error, Refused) else f"cannot be used: {error!r}"
            self.refuse(member, f"the node {member.name} {why}")
        self.lose(member.number)

    def refuse(self, member: Member, why: str) -> None:
        """Before the first job's work starts it is an error. Later the job can do without."""
        self.strikes[member.id] = [time.monotonic()] * STRIKES
        self.last_trouble = f"; {why}"
        if self.met is None:
            self.refusal = why
        else:
            print(f"trimtab: warning: {why}", file=sys.stderr)
        self.lose(member.number)

    async def judge(self, sender: Member, number: int) -> None:
        """A packet was lost, so one of two nodes must go. The receiver stays if it answers."""
        if receiver := self.members.get(number):
            try:
                await asyncio.wait_for(receiver.actor.deliver.remote(), 5)
                self.lose(sender.number)
            except (self.ray.exceptions.RayError, asyncio.TimeoutError):
                self.lose(number)

    async def start(self, member: Member) -> None:
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

        member.actor = (
            self.ray.remote(Relay)
            .options(
                name=f"{self.session}-{member.number}",
                num_cpus=0,
                max_concurrency=4,
                scheduling_strategy=NodeAffinitySchedulingStrategy(member.id, soft=False),
            )
            .remote(self.session, member.number)
        )
        try:
            kind, has_program = await member.actor.describe.remote(self.digest)
            if kind != machine():
                raise Refused(f"runs {kind}, but this program is built for {machine()}")
            if not has_program:
                self.program = self.program or self.ray.put(self.files)
                await member.actor.install.remote(self.program)
            await member.actor.start.remote(self.first)
        except self.ray.exceptions.RayTaskError as error:
            raise Refused(f"cannot start this program: {error.cause}") from None

    async def send(self, member: Member) -> None:
        """One call at a time, which keeps the packets in order."""
        with contextlib.suppress(self.ray.exceptions.RayError):
            while True:
                frames = [await member.inbox.get()]
                frames += [member.inbox.get_nowait() for _ in range(member.inbox.qsize())]
                await member.actor.deliver.remote(*itertools.chain(*frames))
        self.lose(member.number)

    def lose(self, number: int) -> None:
        """Nothing that it says is heard from now on, even if it is alive."""
        if member := self.members.pop(number, None):
            self.tell(lost=number)
            self.strikes.setdefault(member.id, []).append(time.monotonic())
            self.release(member)
            if member.life:
                member.life.cancel()
            if member.actor:
                self.ray.kill(member.actor)
            self.stirred.set()

    async def close(self) -> None:
        members, self.members = list(self.members.values()), {}
        stopping = [asyncio.wait_for(one.actor.stop.remote(), 3) for one in members if one.is_up]
        await asyncio.gather(*stopping, return_exceptions=True)
        for member in members:
            self.release(member)


async def read(reader: asyncio.StreamReader) -> tuple[int, bytes] | None:
    try:
        peer, length = struct.unpack(HEADER, await reader.readexactly(HEADER_SIZE))
        return peer, await reader.readexactly(length)
    except (asyncio.IncompleteReadError, ConnectionError):
        return None


def connect(address: str) -> None:
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    try:
        import ray
    except ImportError:
        raise Refused(
            f"--cluster needs Ray, which {sys.executable} does not have; install trimtab[ray], "
            "or name another Python in $TRIMTAB_PYTHON"
        ) from None
    try:
        host, _, port = address.rpartition(":")
        if host and "://" not in host:
            # Ray would go on trying for minutes.
            socket.create_connection((host.strip("[]"), int(port)), timeout=10).close()
        ray.init(address=address, logging_level=logging.ERROR)
    except Exception as error:
        raise Refused(f"cannot connect to Ray at {address}: {error}") from None


async def main() -> None:
    line = socket.socket(fileno=os.dup(0))
    reader, writer = await asyncio.open_connection(sock=line, limit=1 << 24)
    if not (frame := await read(reader)):
        return
    first = json.loads(frame[1])
    try:
        connect(first["address"])
        bridge = Bridge(first, writer)
        duties = [asyncio.create_task(duty) for duty in (bridge.listen(reader), bridge.manage())]
        ended, others = await asyncio.wait(duties, return_when=asyncio.FIRST_COMPLETED)
        for duty in others:
            duty.cancel()
        await bridge.close()
        ended.pop().result()
    except Exception as error:
        why = str(error) if isinstance(error, Refused) else f"Ray failed: {error!r}"
        writer.write(framed(BRIDGE, json.dumps({"failed": why}).encode()))
        with contextlib.suppress(ConnectionError):
            await writer.drain()
    finally:
        # Ray ends what a driver leaves, and its own way out takes a second.
        os._exit(0)


asyncio.run(main())
