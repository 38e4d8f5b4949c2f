"""habits.py NAME: something that programs do and profilers tend to disturb."""

import atexit
import faulthandler
import os
import resource
import signal
import sys
import threading

import wavetap


def handler_reraises():
    def handle(number, frame):
        wavetap.mark("late")
        print("cleaning up", flush=True)
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)

    print(signal.signal(signal.SIGTERM, handle), flush=True)
    signal.raise_signal(signal.SIGTERM)


def fault_handler():
    faulthandler.enable(sys.stdout, all_threads=False)
    wavetap.mark("late")
    faulthandler._sigsegv()


def ignored_signals():
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGTSTP):
        signal.signal(number, signal.SIG_IGN)
        os.killpg(0, number)
    wavetap.mark("late")
    print("alive")


def exit_hook():
    atexit.register(lambda: (wavetap.mark("late"), print("hook")))
    sys.exit(3)


def thread_during_exit():
    def after_main():
        threading.main_thread().join()
        wavetap.mark("late")
        print("thread")

    def for_ever():
        while True:
            wavetap.mark("daemon")

    threading.Thread(target=for_ever, daemon=True).start()
    threading.Thread(target=after_main).start()


def closes_every_descriptor():
    os.closerange(0, 4096)
    opened = [os.open("data", os.O_RDWR | os.O_CREAT) for _ in range(4)]
    for _ in range(2000):
        wavetap.mark("filler")
    wavetap.mark("late")
    os._exit(sum(opened) + os.open("data", os.O_RDONLY) + os.fstat(0).st_size)


def waits_for_any_child():
    if os.fork() == 0:
        wavetap.mark("late")
        os._exit(5)
    status = os.wait()[1]
    assert len(list(os.scandir("/proc/self/task"))) <= 2  # With the sampler's.
    print(status, len(list(os.scandir("/proc/self/fd"))))
    try:
        os.wait()
    except ChildProcessError:
        print("no other child")


resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
wavetap.mark("early")
globals()[sys.argv[1]]()
