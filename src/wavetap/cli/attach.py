import argparse
import os
import select
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

from wavetap.cli.planning import plans_to_run
from wavetap.errors import WavetapError
from wavetap.options.command_line import add_options, given_values
from wavetap.options.table import OPTIONS
from wavetap.plan.plan import Plan
from wavetap.record.attach import Attachment, Targets, find_targets
from wavetap.record.captures import LaunchFolder
from wavetap.record.compiled_lines import save_compiled_lines
from wavetap.record.environment import request_variables
from wavetap.record.flight_recorder import FlightRecorder
from wavetap.record.launch import NoticeFile
from wavetap.record.power_sampler import PowerSampler
from wavetap.record.processes import own_user_process
from wavetap.terminal.messages import tell, tell_notices

_POLL_SECONDS = 0.1
_NO_PROCESS = "name one process: use wavetap attach PID [options]"
_UNPREPARED = (
    "this program was not started with wavetap record --on-demand, so it gives no NVTX, OpenMP "
    "or Python markers, and children that start their GPU work from now on are left out"
)
_LASTING_COST = (
    "after the detach, NVIDIA's tracing goes on slowing each CUDA call until the program next "
    "waits for an idle GPU. If it replays CUDA graphs, as servers do, that lasts until it ends"
)
_IDLE = "the program may be idle, or have paused its recording; attach while it works"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "wavetap attach PID [options]"
    parser.add_argument("process", nargs="?", metavar="PID", help="the process")
    add_options(parser, can_launch=False)


def run(arguments: argparse.Namespace) -> int:
    typed = given_values(arguments)
    if arguments.process is not None:
        pid = OPTIONS["pid"].read([arguments.process], "PID")
        if typed.setdefault("pid", pid) != pid:
            raise WavetapError(_NO_PROCESS)
    plans = plans_to_run(typed, [], is_rocprofv3=False, without_subject=_NO_PROCESS)
    return attach(plans[0]) if plans else 0


def attach(plan: Plan) -> int:
    assert plan.target
    root = own_user_process(plan.target.pid)
    targets = find_targets(root, plan.target.with_children)
    # The launcher of a dormant program is no name for its capture.
    program = min(targets.all(), key=lambda process: process is not root)
    plan = plan._replace(command=program.command)
    with closing(LaunchFolder(plan, program.environment)) as place:
        _record_and_report(plan, targets, program.pid, place)
    return 0


def _record_and_report(plan: Plan, targets: Targets, pid: int, place: LaunchFolder) -> None:
    attachment, root = Attachment(targets, place.path, tell), targets.root
    try:
        failure = _record(plan, attachment, place)
    except BaseException:
        if not attachment.has_started:
            place.discard()
        raise

    def fail() -> None:
        place.discard()
        causes = [failure] if failure else plan.when.conditions() or [_IDLE]
        raise WavetapError(f"nothing was recorded in process {root.pid}: {'; '.join(causes)}")

    from wavetap.cli.record_report import report

    report(plan, place.path, pid, fail)


def _record(plan: Plan, attachment: Attachment, place: LaunchFolder) -> str | None:
    """Returns why GPU work could not be recorded, if markers still could."""
    assert plan.target
    duration, folder = plan.target.duration_ns and plan.target.duration_ns / 1e9, place.path
    targets, notices, failure = attachment.targets, NoticeFile(folder, tell), None
    tell_notices(f"not recorded: {refusal}" for refusal in targets.refusals)
    if targets.use_cuda():
        tell(_LASTING_COST)
    try:
        with (
            closing(FlightRecorder(folder, plan, tell)) as flight_recorder,
            closing(PowerSampler(folder, plan)) as power_sampler,
            _stop_signals() as received,
            attachment.recording(request_variables(plan, folder), lambda: bool(received)),
        ):
            flight_recorder.start()
            if attachment.has_gpu_failure:
                failure = notices.take_last()
                if not targets.dormant:
                    raise WavetapError(f"process {targets.root.pid}: {failure}")
                tell(failure)
            attachment.has_started = True
            if targets.unprepared:
                tell(_UNPREPARED)
            count = len(attachment.processes)
            until = f"for {duration:g} s" if duration else "until Enter or Ctrl+C"
            tell(f"recording {count} process{'es' * (count > 1)} {until}")

            def goes_on() -> bool:
                attachment.renew()
                place.renew()
                power_sampler.start()
                notices.show_new()
                return not received and not attachment.is_over()

            _wait(duration, goes_on)
    finally:
        notices.show_new()
        save_compiled_lines(folder)
    return failure


@contextmanager
def _stop_signals() -> Iterator[list[int]]:
    """These end the recording in good order. Ctrl+C does so in a shell's background job too."""
    received: list[int] = []
    numbers = [signal.SIGINT, signal.SIGTERM]
    numbers += [signal.SIGHUP] if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN else []
    before = {n: signal.signal(n, lambda number, _: received.append(number)) for n in numbers}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


def _wait(duration: float | None, goes_on: Callable[[], bool]) -> None:
    deadline = time.monotonic() + (duration or float("inf"))
    listens = duration is None and _has_input()
    while goes_on() and (left := deadline - time.monotonic()) > 0:
        inputs = [0] if listens and not _is_in_background() else []
        if select.select(inputs, [], [], min(left, _POLL_SECONDS))[0]:
            typed = b""
            with suppress(OSError):
                typed = os.read(0, 4096)
            if b"\n" in typed:
                return
            listens = bool(typed)  # The end of the input, as from /dev/null, is not Enter.


def _has_input() -> bool:
    with suppress(OSError):
        return os.get_inheritable(0)  # If it was closed, 0 is now one of our own files.
    return False


def _is_in_background() -> bool:
    """Reading the terminal would stop us."""
    with suppress(OSError):
        return os.tcgetpgrp(0) != os.getpgrp()
    return False
