"""The least that a command on a store can do: start Python, and read, stat or hash the same files."""

import argparse
import hashlib
import os
from concurrent.futures import ThreadPoolExecutor


def files_under(folders):
    return (f"{folder}/{name}" for top in folders for folder, _, names in os.walk(top) for name in names)


def hash_files(paths):
    for path in paths:
        with open(path, "rb", buffering=0) as file:  # noqa: PTH123
            digest = hashlib.sha256()
            while block := file.read(1 << 18):
                digest.update(block)


parser = argparse.ArgumentParser(description=__doc__)
for option in ("--parquet", "--stat", "--hash"):
    parser.add_argument(option, nargs="+", default=[])
arguments = parser.parse_args()

if arguments.parquet:
    import polars as pl

    for table in arguments.parquet:
        pl.read_parquet(table)

for file in files_under(arguments.stat):
    os.stat(file)  # noqa: PTH116

# Linked files are read once. Large ones are hashed on all cores, and small ones would only fight for the interpreter.
by_inode = {stat.st_ino: (file, stat.st_size) for file in files_under(arguments.hash) for stat in [os.stat(file)]}  # noqa: PTH116
with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
    pool.map(hash_files, ([file] for file, size in by_inode.values() if size > 1 << 20))
    hash_files(file for file, size in by_inode.values() if size <= 1 << 20)
