"""The one kind of error that users see, and its making from the others."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager


class WavetapError(Exception):
    """Bad usage or bad input. The message is one line that names the cause."""


def system_error(path: object, action: str, error: OSError) -> WavetapError:
    return WavetapError(f"{path}: cannot {action}: {error.strerror or error}")


@contextmanager
def database_errors() -> Iterator[None]:
    """Turns DuckDB's errors (bad SQL, no room to spill) into ours, without importing it."""
    try:
        yield
    except Exception as error:
        if isinstance(
            cause := error.__cause__ or error.__context__, KeyboardInterrupt | SystemExit
        ):
            raise cause from None
        if type(error) is RuntimeError and str(error) == "Query interrupted":
            raise KeyboardInterrupt from None  # DuckDB may drop what a signal handler raised.
        if "duckdb" in sys.modules and isinstance(error, sys.modules["duckdb"].Error):
            # What follows the blank line repeats the query, with a caret under it.
            message = " ".join(str(error).split("\n\n")[0].split())
            if isinstance(error, sys.modules["duckdb"].OutOfMemoryException):
                message += "; raise --memory-limit, or see that TMPDIR has room"
            raise WavetapError(message) from error
        raise


def no_temporary_room(directory: str, code: int) -> WavetapError:
    return WavetapError(
        f"{directory}: cannot use a temporary file: {os.strerror(code)}; set TMPDIR elsewhere"
    )
