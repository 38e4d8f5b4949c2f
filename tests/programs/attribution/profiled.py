"""profiled.py STAND_IN [GUEST]: does what each line of its input says, and answers with a line."""

import ctypes
import os
import sys
import threading
import time

QUESTIONS = ("stop", "traces_anything", "hears_launches", "finalisation_count")
gpu = ctypes.CDLL(sys.argv[1])
if os.environ.get("GUEST_COMES_LATE"):
    gpu.get_device()
if sys.argv[2:]:
    guest = ctypes.CDLL(sys.argv[2])
    guest.stop.restype = ctypes.c_char_p


def launch_beside(thread, microseconds=1000):
    while thread.is_alive():
        gpu.launch_into_a_full_queue(ctypes.c_long(microseconds))


gpu.get_device()
print(os.getpid(), flush=True)
for line in sys.stdin:
    command, *names = line.split()
    answer = 0
    if command == "launch":
        for name in names:
            gpu.get_device()
            gpu.launch(name.encode())
        gpu.synchronize()
    elif command == "wait":  # Another thread makes the named calls meanwhile.
        for name in names:
            threading.Timer(0.1, getattr(gpu, name)).start()
        gpu.wait_for(ctypes.c_long(400_000))
    elif command == "keep_launching":  # Likewise.
        other = threading.Timer(0.03, getattr(gpu, names[0]))
        threads = [threading.Thread(target=launch_beside, args=[other])] * ("crowded" in names)
        for thread in [other, *threads]:
            thread.start()
        launch_beside(other, 80_000 if threads else 20_000)
    elif command in ("launch_into_a_full_queue", "stall_in_another_call"):  # Likewise.
        threading.Timer(0.1, getattr(gpu, names[0])).start()
        getattr(gpu, command)(ctypes.c_long(450_000))
    elif command == "launch_in_background":  # On a thread for each duration of a launch.
        for microseconds in map(int, names):
            arguments = [threading.main_thread(), microseconds]
            threading.Thread(target=launch_beside, args=arguments).start()
    elif command == "queue_node":
        gpu.launch(b"node")
    elif command == "replay":
        gpu.replay(1)
    elif command == "sleep":
        time.sleep(float(names[0]))
    elif command == "queue":
        gpu.run(names[0].encode(), 30_000)
    elif command in ("start", "tear_down"):
        getattr(guest, command)()
    elif command == "stop":
        gpu.synchronize()
        answer = guest.stop().decode()
    else:
        answer = getattr(gpu, command)()
    time.sleep(0.0002)
    print(answer if command in QUESTIONS else 0, flush=True)
