"""A real Dask scheduler on loopback, with workers in processes of their own."""

import json
import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import distributed

from waiting import wait_until


class DaskCluster:
    def __init__(self, folder):
        self.folder, self.processes, self.workers = Path(folder), [], []
        self.folder.mkdir(parents=True, exist_ok=True)

    def __enter__(self):
        file = self.folder / "scheduler.json"
        self.scheduler = self._start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        self.client = distributed.Client(self.address, set_as_default=False)
        return self

    def __exit__(self, *_):
        with suppress(OSError):  # a test may have killed the scheduler
            self.client.close(timeout=2)
        for process in reversed(self.processes):
            os.killpg(process.pid, 9) if process.poll() is None else None
            process.wait()

    def add_workers(self, count=1, *words, threads=1, cores=None):
        before = len(self.client.nthreads())
        for number in range(count):
            self.workers.append(self._start("worker", self.address, "--nthreads", str(threads), *words))
            if cores:
                os.sched_setaffinity(self.workers[-1].pid, [cores[number]])
        self.client.wait_for_workers(before + count, timeout=300)

    def _start(self, *words):
        local = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        # Tasks that a test defines are pickled by name, so the workers must be able to import the tests.
        tests = [path for path in sys.path if Path(path).is_relative_to(Path(__file__).parents[1])]
        paths = os.pathsep.join([*tests, *filter(None, [os.environ.get("PYTHONPATH")])])
        with (self.folder / "log").open("a") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", *words, *local],
                cwd=self.folder,
                env=os.environ | {"PYTHONPATH": paths, "DASK_TEMPORARY_DIRECTORY": str(self.folder)},
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.processes.append(process)
        return process


def published(lab):
    files = (each for each in sorted(lab.latest().glob("*/**/*")) if each.is_file())
    return {each.relative_to(lab.latest()).as_posix(): each.read_bytes() for each in files}
