"""The Python jobs of jobs.py: python_job.py JOB DATA, and then the command's own flags."""

import argparse
import sys

import trimtab

parser = argparse.ArgumentParser()
for name in ["job", "data", "-o", "--workers", "--memory", "--executor"]:
    parser.add_argument(name)
parser.add_argument("--overwrite", action="store_true")
flags = parser.parse_args()

try:
    trimtab.configure(workers=int(flags.workers), memory=flags.memory)
    rows = trimtab.read_csv(f"{flags.data}/rows.csv", types={"n": int}).group_by("key", values="n")
    if flags.job == "join":
        result = rows.join(trimtab.read_csv(f"{flags.data}/names.csv").group_by("key", "name"))
    else:
        result = rows.reduce(lambda key, values: (key, len(values), sum(values)))
    result.map(lambda row: "\t".join(map(str, row))).write_lines(flags.o, overwrite=flags.overwrite)
except (trimtab.Error, OSError) as error:
    sys.exit(f"trimtab: {error}")
