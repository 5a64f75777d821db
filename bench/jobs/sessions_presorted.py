"""examples/python/sessions.py, but the engine sorts each user's times before Python does."""

import sys
from pathlib import Path

import trimtab

sys.path.append(str(Path(__file__).parents[2] / "examples" / "python"))
from sessionize import sessionize  # noqa: E402

source, output = sys.argv[1:]
visits = trimtab.read(source, "tsv", names=["user", "time", "page"], types={"time": int})
users = visits.group_by("user", values="time", order_by="time")
users.reduce(lambda user, times: (user, *sessionize(times))).write_tsv(output, header=False)
