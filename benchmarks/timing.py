"""Runs a command, and measures its time and the peak memory of its processes."""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple


class Timing(NamedTuple):
    seconds: float
    main_mb: float
    worker_mb: float  # of the largest child process
    output: str


def timed(*words, cwd=None):
    peaks = {}
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        began = time.monotonic()
        process = subprocess.Popen([*map(str, words)], cwd=cwd, stdout=output, stderr=errors)
        while process.poll() is None:
            _note_peaks(process.pid, peaks)
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.02 if time.monotonic() - began < 1 else 0.1)
        seconds = time.monotonic() - began
        output.seek(0), errors.seek(0)
        assert process.returncode == 0, (words, errors.read()[-3000:])
        return Timing(seconds, peaks.pop(process.pid, 0), max(peaks.values(), default=0), output.read())


def bagmill(lab, *words):
    return timed(sys.executable, "-m", "bagmill", *words, cwd=lab.root)


def _note_peaks(pid, peaks):
    with suppress(OSError, IndexError):
        status = Path(f"/proc/{pid}/status").read_text()
        # Between fork and exec, a child shows its parent's memory. The last reading is its own peak.
        peaks[pid] = int(status.split("VmHWM:")[1].split()[0]) / 1024
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in children.read_text().split():
                _note_peaks(int(child), peaks)
