"""Like markers.py, with the things that a capture can gain between two readings."""

import ctypes
import multiprocessing
import os
import sys
import threading

import wavetap

roctx = ctypes.CDLL(None)
roctx.roctxRangeStartA.restype = ctypes.c_uint64
started, children = [], []


def steps(count, name="step"):
    for number in range(count):
        with wavetap.range(name):
            wavetap.mark(str(number % 50))


def push(name):
    roctx.roctxRangePushA(name.encode())
    push.depth += 1


def pop():
    if push.depth:
        roctx.roctxRangePop()
        push.depth -= 1


def start(name):
    started.append(roctx.roctxRangeStartA(name.encode()))


def stop():
    if started:
        roctx.roctxRangeStop(ctypes.c_uint64(started.pop(0)))


def in_thread(count):
    (thread := threading.Thread(target=steps, args=(count, "in a thread"))).start()
    thread.join()


def start_child():
    """It waits inside a range."""
    ours, its = multiprocessing.Pipe()
    if (child := os.fork()) == 0:
        with wavetap.range("child"):
            its.send(steps(3))
            steps(its.recv())
        ctypes.CDLL(None).exit(0)
    ours.recv()
    children.append((child, ours))


def end_child(is_killed):
    if children:
        child, pipe = children.pop(0)
        os.kill(child, 9) if is_killed else pipe.send(5)
        os.waitpid(child, 0)


push.depth = 0
print(os.getpid(), flush=True)
for line in sys.stdin:
    exec(line)
    print(0, flush=True)
while children:
    end_child(is_killed=False)
