"""Time the planner on folders of CSV instances: `packing.py FOLDER...`.

A file named `NAME.CAPACITY.csv` must fit in that capacity, also shuffled and mirrored in time;
SuperMalloc runs beside us if it is installed. Other files are packed as tightly as `auto` does.
"""

import importlib.util
import random
import subprocess
import sys
import time
from pathlib import Path

from bufferkit.buffer_table import BufferTable
from bufferkit.planning import Buffer, DoesNotFit, Pool, plan

HAS_PEER = importlib.util.find_spec("omnimalloc") is not None


def seconds(job, *arguments):
    """Elapsed time, since the peer uses threads. Not a number if the job fails."""
    start = time.perf_counter()
    succeeded = job(*arguments)
    return time.perf_counter() - start if succeeded else float("nan")


def command(*words):
    return subprocess.run([sys.executable, *map(str, words)], capture_output=True).returncode == 0


def our_command(*words):
    return command(Path(sys.executable).with_name("bufferkit"), "plan", *words)


def fits(rows, capacity):
    buffers = [Buffer(str(i), size, lower, upper) for i, (lower, upper, size) in enumerate(rows)]
    try:
        plan(buffers, [Pool("arena", capacity)])
    except DoesNotFit:
        return False
    return True


def read(file):
    return BufferTable.parse(file.read_text(), str(file)).buffers


def time_at_capacity(file):
    capacity = int(file.suffixes[-2][1:])
    rows = [(buffer.lower, buffer.upper, buffer.size) for buffer in read(file)]
    fits(rows, capacity)  # warms up
    times = {
        "warm": seconds(fits, rows, capacity),
        "shuffled": seconds(fits, random.Random(0).sample(rows, len(rows)), capacity),
        "mirrored": seconds(fits, [(-upper, -lower, n) for lower, upper, n in rows], capacity),
        "command": seconds(our_command, file, "--capacity", capacity),
    }
    if HAS_PEER:
        import supermalloc

        times["peer warm"] = seconds(supermalloc.fits, rows, capacity)
        times["peer command"] = seconds(command, supermalloc.__file__, file, capacity)
    return times


def print_row(name, cells):
    print(f"{name:24}", *(f"{c:>13}" if isinstance(c, str) else f"{c:13.2f}" for c in cells))


def main(folders):
    files = [file for folder in folders for file in sorted(Path(folder).glob("*.csv"))]
    tight = [f for f in files if len(f.suffixes) > 1 and f.suffixes[-2][1:].isdecimal()]
    if loose := [file for file in files if file not in tight]:
        print_row("", ["buffers", "% over bound", "command, s", "Numba"])
    for file in loose:
        found = plan(buffers := read(file))
        excess = 100 * (found.workspace_size / found.pressure - 1)
        numba = "yes" if "numba" in sys.modules else "no"
        print_row(file.name, [str(len(buffers)), excess, seconds(our_command, file), numba])
    table = []
    for file in tight:
        table.append(time_at_capacity(file))
        if len(table) == 1:
            print_row("seconds", table[0])
        print_row(file.name, table[-1].values())
    if table:
        print_row("total", [sum(times[column] for times in table) for column in table[0]])


if __name__ == "__main__":
    main(sys.argv[1:] or sys.exit(__doc__))
