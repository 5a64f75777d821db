"""A Ray cluster on this machine, for use under `.ci/offline`.

`python -m ray_nodes NAMES CPUS COMMAND...` runs a command beside one, with $TRIMTAB_CLUSTER set.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any
from unittest import mock

#: A frozen node is noticed within seconds, and no idle interpreter is started for each CPU.
TUNING = dict(
    enable_worker_prestart=False,
    prestart_worker_first_driver=False,
    health_check_initial_delay_ms=0,
    health_check_period_ms=500,
    health_check_timeout_ms=3000,
    health_check_failure_threshold=3,
)


class Nodes:
    """The first is the head. Each node's processes find its name in $NODE."""

    def __init__(
        self,
        cpus: int,
        store_bytes: int = 200 << 20,
        is_tuned: bool = True,
        names: str = "n0,n1,n2",
    ) -> None:
        from ray.cluster_utils import Cluster

        assert os.environ.get("RAY_USAGE_STATS_REPORT_URL") == "", "run this under .ci/offline"
        self.cpus, self.store_bytes, self.cluster = cpus, store_bytes, Cluster()
        self.live: dict[str, Any] = {}
        config = TUNING if is_tuned else {}
        head, *others = names.split(",")
        self.add(head, include_dashboard=False, no_monitor=True, _system_config=config)
        for name in others:
            self.add(name)
        self.address: str = self.cluster.address

    def add(self, name: str, **settings: Any) -> None:
        # A node has none of our modules or credentials.
        with mock.patch.dict(os.environ, NODE=name, PYTHONPATH="", AWS_SECRET_ACCESS_KEY=""):
            self.live[name] = self.cluster.add_node(
                node_ip_address="127.0.0.1",
                labels={"trimtab/node": name},
                num_cpus=self.cpus,
                num_gpus=0,
                resources={"TPU": 0},
                object_store_memory=self.store_bytes,
                **settings,
            )

    def kill(self, name: str) -> None:
        self.cluster.remove_node(self.live.pop(name), allow_graceful=False)

    def close(self) -> None:
        self.cluster.shutdown()


def processes(node: str | None = None, having: bytes = b"") -> list[int]:
    """The ids of a node's processes, or of all nodes', that have those bytes in their command."""
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        try:
            variables = (folder / "environ").read_bytes().split(b"\0")
            command = (folder / "cmdline").read_bytes()
        except OSError:
            continue
        names = [one[5:].decode() for one in variables if one.startswith(b"NODE=")]
        if names and node in (None, names[0]) and having in command:
            found.append(int(folder.name))
    return found


if __name__ == "__main__":
    nodes = Nodes(int(sys.argv[2]), names=sys.argv[1])
    try:
        ours = {"TRIMTAB_CLUSTER": nodes.address, "TRIMTAB_PYTHON": sys.executable}
        sys.exit(subprocess.call(sys.argv[3:], env=os.environ | ours))
    finally:
        nodes.close()
