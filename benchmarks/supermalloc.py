"""SuperMalloc (PyPI `omnimalloc`) as a command: `supermalloc.py FILE.csv CAPACITY`.

It minimizes until it reaches the lower bound. A lone buffer as large as the capacity raises that
bound, so that it stops at the first packing that fits, as we do.
"""

import csv
import sys
from pathlib import Path

from omnimalloc import Allocation
from omnimalloc._cpp import Partition
from omnimalloc.allocators import supermalloc
from omnimalloc.common.deadline import make_deadline


def fits(rows, capacity, timeout=30):
    """Whether it packs `rows` of (lower, upper, size) within `capacity`."""
    end = max(upper for _, upper, _ in rows)
    rows = [*rows, (end, end + 1, capacity)]
    whole = Partition.from_allocations(
        tuple(Allocation(i, size, lower, upper) for i, (lower, upper, size) in enumerate(rows))
    )
    orders = [whole.reorder("".join(keys)) for keys in supermalloc.DEFAULT_HEURISTICS]
    portfolio = supermalloc._Portfolio(orders, len(orders), make_deadline(timeout))
    return portfolio.solve((capacity + 1,)) is not None


if __name__ == "__main__":
    table = csv.DictReader(Path(sys.argv[1]).read_text().splitlines())
    rows = [(int(row["lower"]), int(row["upper"]), int(row["size"])) for row in table]
    sys.exit(not fits(rows, int(sys.argv[2])))
