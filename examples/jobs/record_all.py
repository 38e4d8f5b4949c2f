"""record_all.py DIRECTORY [PATTERN]: records each job, healthy and with each of its flaws.

All are built at once, and then run one at a time. It needs a GPU, and the libraries that the jobs
import. It ends with the scorecard.
"""

import os
import re
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import scorecard

RANKS = ["-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
GPT = ["gpt.py", "--steps", "14"]
JOBS = {
    "llama": (["llama.py"], "collate starved gc host gil cpu"),
    "trainer": (["trainer.py"], "collate starved gc gil"),
    "vision": (["vision.py"], "collate starved gc host cpu sync"),
    "generate": (["generate.py", "--steps", "64"], "host gc cpu shapes"),
    "compiled": (["generate.py", "--steps", "200", "--compiled"], "recompile"),
    "flax": (["flax_mlp.py"], "host gc recompile"),
    "ddp": ([*RANKS, "--master-port", "PORT", "llama.py", "--steps", "24"], "gc"),
    "gpt": (GPT, "fp32 odd attention optimizer chains leak oom"),
    "inductor": ([*GPT, "--compiled"], ""),
    "graphed": ([*GPT, "--compiled", "reduce-overhead"], ""),
}
COUNTED = ["llama", "vision", "gpt"]
LONGEST_RUN_S = 150


def start(directory: Path, name: str, words: list[str]) -> subprocess.Popen[str]:
    record = [sys.executable, "-m", "wavetap", "record", "-d", str(directory), "-o", name, "--"]
    with (directory / f"{name}.log").open("w") as log:
        return subprocess.Popen(
            [*record, sys.executable, *words, "--wait", "--truth", f"{directory}/{name}.truth"],
            cwd=Path(__file__).parent,
            # Nothing compiled is shared, so that a recompile costs what it would.
            env=os.environ
            | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "OMP_NUM_THREADS": "1"}
            | {"TORCHINDUCTOR_CACHE_DIR": f"/tmp/torchinductor_{os.getpid()}_{name}"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            text=True,
            start_new_session=True,
        )


def count(directory: Path, job: str) -> subprocess.Popen[bytes]:
    words = [JOBS[job][0][0], "--steps", "2", "--count", "--truth", directory / f"{job}.flops"]
    return subprocess.Popen(
        [sys.executable, *words], cwd=Path(__file__).parent, stdout=subprocess.DEVNULL
    )


def wait_for(word: str, run: subprocess.Popen[str]) -> bool:
    (timer := threading.Timer(LONGEST_RUN_S, os.killpg, [run.pid, signal.SIGKILL])).start()
    has_said_it = f"{word}\n" in run.stdout
    timer.cancel()
    return has_said_it


def main(directory: Path, pattern: str) -> None:
    directory.mkdir(parents=True, exist_ok=True)
    runs = {}
    for job, (words, flaws) in JOBS.items():
        for flaw in ["", *flaws.split()]:
            if re.search(pattern, name := f"{job}-{flaw or 'healthy'}"):
                own = [word.replace("PORT", str(29600 + len(runs))) for word in words]
                runs[name] = start(directory, name, own + ["--flaw", flaw] * bool(flaw))
    counting = [count(directory, job) for job in COUNTED if f"{job}-healthy" in runs]
    for process in counting:
        process.wait()
    for run in runs.values():
        wait_for("built", run)
    for name, run in runs.items():
        began = time.monotonic()
        with suppress(BrokenPipeError):
            print(file=run.stdin, flush=True)
        outcome = "done" if wait_for("done", run) else "failed"
        if name.endswith("oom"):  # It holds all memory until it has gone.
            run.wait()
        print(f"{name}: {outcome} after {time.monotonic() - began:.1f} s", flush=True)
    for run in runs.values():
        run.wait()
    scorecard.main(directory)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2] if len(sys.argv) > 2 else "")
