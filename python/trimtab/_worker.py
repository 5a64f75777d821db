"""The life of a worker process."""

import gc
import io
import sys

from . import _native, _shipping


def main() -> None:
    # A worker is ended without notice, so nothing may wait in a buffer.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    # Records are made and dropped by the million, and hardly ever form cycles.
    gc.freeze()
    gc.set_threshold(50_000, *gc.get_threshold()[1:])
    sys.meta_path.insert(0, _shipping.SourceRecorder)
    _native.serve()
