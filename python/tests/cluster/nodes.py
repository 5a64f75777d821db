"""A Ray cluster on this machine, for use under `.ci/offline`.

As a program, it runs a command beside three nodes with $TRIMTAB_CLUSTER set: nodes.py CPUS COMMAND...
"""

import os
import subprocess
import sys
from pathlib import Path

#: A dead or frozen node is noticed within seconds, but a busy machine is not taken for one.
HEALTH = dict(
    health_check_initial_delay_ms=0,
    health_check_period_ms=500,
    health_check_timeout_ms=3000,
    health_check_failure_threshold=3,
)


class Nodes:
    """`n0`, which is the head, `n1` and `n2`. Each node's processes find its name in $NODE."""

    def __init__(self, cpus, health=HEALTH, store_bytes=100 << 20):
        from ray.cluster_utils import Cluster

        assert os.environ.get("RAY_USAGE_STATS_REPORT_URL") == "", "run this under .ci/offline"
        self.cpus, self.store_bytes, self.cluster, self.live = cpus, store_bytes, Cluster(), {}
        # Ray would start an idle interpreter for each CPU.
        config = health | dict(enable_worker_prestart=False, prestart_worker_first_driver=False)
        self.add("n0", include_dashboard=False, no_monitor=True, _system_config=config)
        self.add("n1")
        self.add("n2")
        self.address = self.cluster.address

    def add(self, name, variables=None, **settings):
        own = {"NODE": name, "PYTHONPATH": ""} | (variables or {})
        before = dict(os.environ)
        os.environ.update(own)
        try:
            self.live[name] = self.cluster.add_node(
                node_ip_address="127.0.0.1",
                labels={"trimtab/node": name},
                num_cpus=self.cpus,
                num_gpus=0,
                resources={"TPU": 0},
                object_store_memory=self.store_bytes,
                **settings,
            )
        finally:
            for variable in own:
                del os.environ[variable]
            os.environ.update(before)

    def kill(self, name):
        self.cluster.remove_node(self.live.pop(name), allow_graceful=False)

    def close(self):
        self.cluster.shutdown()


def processes(node=None, having=b""):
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
    nodes = Nodes(int(sys.argv[1]))
    try:
        ours = {"TRIMTAB_CLUSTER": nodes.address, "TRIMTAB_PYTHON": sys.executable}
        sys.exit(subprocess.call(sys.argv[2:], env=os.environ | ours))
    finally:
        nodes.close()
