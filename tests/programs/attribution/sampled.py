"""Threads whose time is known. Prints each one's id. It runs on any Python, with no wavetap."""

import ctypes
import gc
import json
import os
import sys
import threading
import time

getattr(ctypes.CDLL(None), "roctxMarkA", len)(b"start")  # Nothing, without wavetap.


def spin(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:  # spinning
        pass  # spinning


def doze(seconds):
    time.sleep(seconds)  # dozing


def deep(depth, work):
    return deep(depth - 1, work) if depth else work()


def shares():
    for _ in range(25):
        spin(0.03)
        doze(0.01)
    gc.collect()


def hash_things(seconds):
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        hash(bytes(100_000))


def long_shares():
    for _ in range(100):
        spin(0.03)
        doze(0.01)
        hash_things(0.02)


def contention():
    rival = threading.Thread(target=spin, args=[1])
    rival.start()
    spin(1)
    rival.join()


def starvation():
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    for _ in range(3):
        if os.fork() == 0:
            spin(1)
            os._exit(0)
    spin(1)


def turmoil():
    sys.setrecursionlimit(10_000)
    end = time.monotonic() + float(sys.argv[2])
    while time.monotonic() < end:
        source = f"def f():\n{chr(10) * 5}    return [str(n) for n in range(300)]\nf()"
        work = lambda source=source: deep(900, lambda: exec(source, {}))  # noqa: E731
        threads = [threading.Thread(target=work) for _ in range(8)]
        for action in (threading.Thread.start, threading.Thread.join):
            for thread in threads:
                action(thread)
        time.sleep(0.002)  # Until the kernel has let go of them too.
        if (child := os.fork()) == 0:
            ctypes.CDLL(None).roctxMarkA(b"child") if time.monotonic() % 0.1 < 0.01 else None
            deep(500, gc.collect)
            os._exit(0)
        assert os.waitpid(child, 0)[1] == 0
    deep(3000 if sys.version_info >= (3, 11) else 900, lambda: doze(0.1))
    for _ in range(4):  # These outlive the interpreter.
        threading.Thread(target=lambda: deep(200, lambda: spin(60)), daemon=True).start()
    doze(0.05)


def alone():
    """What works only in a process of one thread."""
    doze(0.05)
    if os.fork() == 0:
        os._exit(0)
    os.wait()
    doze(0.1)
    no_sharing = 0x100  # CLONE_VM: refused beside another thread, and otherwise it does nothing.
    assert ctypes.CDLL(None).unshare(no_sharing) == 0
    first = os.open(os.devnull, os.O_RDONLY)
    for _ in range(20_000):
        os.close(first)
        assert os.open(os.devnull, os.O_RDONLY) == first
    spin(0.1)


globals()[sys.argv[1]]()
print(json.dumps({"pid": os.getpid()}))
