"""How both commands end: a clear message and an exit status, never a traceback."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

from bufferkit_passes.errors import Error


def exit_status(command: Callable[[], int]) -> int:
    try:
        status = command()
        sys.stdout.flush()
    except Error as error:
        print(error, file=sys.stderr)
    except MemoryError:
        print("error: out of memory", file=sys.stderr)
    except KeyboardInterrupt:
        print("error: interrupted", file=sys.stderr)
        return 130
    except OSError as error:
        if not isinstance(error, BrokenPipeError):
            place = f"{error.filename}: " if error.filename else ""
            print(f"{place}error: {error.strerror or error}", file=sys.stderr)
        # Python flushes stdout again as it exits, and would complain again.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    else:
        return status
    return 1
