"""The process that does tasks, for this machine's pool and for a Dask worker alike.

In a process of its own, a task has the command's directory and memory limit, and a core.
"""

import os
import pickle
import queue
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from wavetap.common import limits
from wavetap.errors import WavetapError, database_errors
from wavetap.pipeline.job import OutOfMemory

_IDLE_SECONDS = 30


def packed(task: Callable[[], Any], memory_bytes: int, cores: int) -> bytes:
    directory = "/"
    with suppress(OSError):
        directory = os.getcwd()  # noqa: PTH109
    return pickle.dumps((directory, memory_bytes, cores, task))


def unpacked(reply: bytes) -> Any:
    value = pickle.loads(reply)
    if isinstance(value, Exception):
        raise value
    return value


def _do(request: bytes) -> bytes:
    try:
        directory, memory_bytes, cores, task = pickle.loads(request)
        os.chdir("/")
        with suppress(OSError):  # The task will name the file that it lacks.
            os.chdir(directory)
        limits.set_limits(memory_bytes, cores)
        with database_errors():
            return pickle.dumps(task())
    except (WavetapError, OSError) as error:
        is_full = type(error.__cause__).__name__ == "OutOfMemoryException"
        return pickle.dumps(OutOfMemory(str(error)) if is_full else error)
    except Exception:
        return pickle.dumps(RuntimeError(f"in a worker:\n{traceback.format_exc()}"))


def _receive(connection: Connection, requests: "queue.SimpleQueue[bytes]") -> None:
    with suppress(EOFError, OSError):
        while True:
            requests.put(connection.recv_bytes())
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)  # The parent is gone.


def serve(descriptor: int) -> None:
    def stop(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_IGN)
        sys.exit(128 + number)  # Unwinding removes temporary files.

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent decides.
    connection = Connection(descriptor)
    requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
    threading.Thread(target=_receive, args=(connection, requests), daemon=True).start()
    with suppress(queue.Empty):
        while True:
            connection.send_bytes(_do(requests.get(timeout=_IDLE_SECONDS)))


if __name__ == "__main__":
    serve(int(sys.argv[1]))
