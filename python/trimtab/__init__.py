"""MapReduce for your own code, without stragglers.

>>> import trimtab
>>> lines = trimtab.from_items(["to be", "or not to be"])
>>> sorted(lines.flat_map(str.split).group_by().count().collect())
[('be', 2), ('not', 1), ('or', 1), ('to', 2)]

Start from a `read_*` or `from_*` function, then see `Dataset` and `Grouped`. Nothing runs until a
dataset is written, collected or persisted.
"""

from ._balancer import Balancer, Plan
from ._compute import Node, Task, TaskContext, TaskResult, compute, current_task
from ._dataset import Dataset
from ._errors import Cancelled, Error, UsageError
from ._grouped import Grouped
from ._hbase import HBaseTable, Region, read_hbase
from ._job import Job, JobState, Report, Result, TaskState
from ._native import Values, __version__
from ._read import (
    from_arrow,
    from_items,
    read,
    read_csv,
    read_jsonl,
    read_lines,
    read_parquet,
)
from ._session import configure
from ._shared import Counter, PerWorker, SideData
from ._table import Partition, Table, read_table

__all__ = [
    "Balancer",
    "Cancelled",
    "Counter",
    "Dataset",
    "Error",
    "Grouped",
    "HBaseTable",
    "Job",
    "JobState",
    "Node",
    "Partition",
    "PerWorker",
    "Plan",
    "Region",
    "Report",
    "Result",
    "SideData",
    "Table",
    "Task",
    "TaskContext",
    "TaskResult",
    "TaskState",
    "UsageError",
    "Values",
    "__version__",
    "compute",
    "configure",
    "current_task",
    "from_arrow",
    "from_items",
    "read",
    "read_csv",
    "read_hbase",
    "read_jsonl",
    "read_lines",
    "read_parquet",
    "read_table",
]
