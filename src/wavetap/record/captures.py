"""Gives a launch its folder. NAME.wavetap holds one run, which is the latest."""

import itertools
import json
import mmap
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from wavetap.common.aside import (
    Moves,
    earlier_capture,
    earlier_folder,
    next_number,
    parallel_capture,
)
from wavetap.common.holding import Hold, Holder, holder_of, locked, names_in
from wavetap.common.native import masked_command
from wavetap.errors import WavetapError, system_error
from wavetap.plan.placeholders import Placeholders, common_directory
from wavetap.plan.plan import Plan, file_name
from wavetap.record.jobs import seat_of
from wavetap.record.launch_folders import (
    SEAT_KEY,
    exports_of,
    folder_name,
    has_running_process,
    is_being_written,
    is_bystander,
    is_of_this_run,
    launches_in,
)
from wavetap.schema.capture import LAUNCH_FILE, LAUNCH_KEY, NOTICES_FILE, VERSION
from wavetap.terminal.messages import tell
from wavetap.writers.output import make_directory


class LaunchFolder:
    """No other run moves it until it is closed. `environment` is that of the program."""

    def __init__(
        self, plan: Plan, environment: Mapping[str, str], last_pass: "LaunchFolder | None" = None
    ) -> None:
        self._plan, self._moves = plan, Moves()
        self._hold: Hold | None = None
        # The capture of another run that has the name. Our passes then all keep clear of it.
        self._rival: Path | None = last_pass._rival if last_pass else None
        self._seat = seat_of(plan.command, {**environment, **plan.ranks.variables()})
        self._name = folder_name(self._seat, plan.ranks.leaves_out(environment))
        expand = Placeholders.of_launcher(plan.command).expand
        make_directory(Path(expand(str(common_directory(plan.directory)))))
        is_kept = self._is_kept = plan.keeps_capture and not plan.benchmark
        parent = plan.directory if is_kept else common_directory(plan.directory)
        make_directory(directory := Path(expand(str(plan.temporary_directory or parent))))
        try:
            if plan.name and is_kept:
                name = f"{expand(plan.name).removesuffix('.wavetap')}.wavetap"
                if last_pass:
                    self._enter_named(directory / name)
                else:
                    passes = _passes(Path(expand(str(plan.root_directory))))
                    self._enter_first_pass(directory / name, [path / name for path in passes])
            else:
                self._enter(new_capture(directory, file_name(Path(plan.command[0]).name)))
        except OSError as error:
            raise system_error(directory, "write there", error) from error

    def renew(self) -> None:
        if self._hold:
            self._hold.renew()

    def close(self) -> None:
        if hold := self._hold:
            self._hold = None
            hold.release(leaves_mark=has_running_process(self.path))

    def remove_if_idle(self) -> bool:
        """For a rank that is left out. A kept capture stays, since others may be joining it."""
        if not is_bystander(self.path) or (self.path / NOTICES_FILE).exists():
            return False
        self._remove(self.path if self._is_kept else self.path.parent)
        return True

    def discard(self) -> None:
        """For a recording that did not start, or holds no event. Other launches' folders stay."""
        with suppress(OSError), locked(self.path.parent.parent):
            self._remove(self.path)
            self.path.parent.rmdir()
            if self._moves.undo():
                tell("the earlier run has its name again")

    def _remove(self, path: Path) -> None:
        import shutil

        self.close()  # NFS cannot remove a file that is open.
        shutil.rmtree(path, ignore_errors=True)

    def _enter_named(self, capture: Path) -> None:
        make_directory(capture.parent)

        def is_open_to_us() -> bool:
            """Spares a large job the queue. While a peer runs, nobody moves the capture."""
            launches = launches_in(capture) if self._seat.is_unique else []
            return is_of_this_run(launches, self._seat, time.time()) and any(
                holder_of(folder) in (Holder.ALIVE, Holder.ELSEWHERE) for folder in launches
            )

        with locked(capture.parent, is_open_to_us) as has_lock, self._moves:
            chosen = self._choose(capture) if has_lock else capture
            self._enter(chosen)
        self._rival = None if chosen == capture else self._rival or capture
        if self._rival:
            tell(
                f"another run is still writing {self._rival}, so this one goes into {chosen}; if "
                "they are one job, give each launcher its RANK and WORLD_SIZE, or its NODE_RANK"
            )
        elif not self._seat.has_peers and len(launches_in(capture)) > 1:
            tell(f"{capture} is shared with the same command on another host, as one job")

    def _choose(self, capture: Path) -> Path:
        names = (parallel_capture(capture.with_suffix(""), n) for n in itertools.count(1))
        parallel = list(itertools.takewhile(os.path.lexists, names))
        if ours := next(filter(self._is_ours, [capture, *parallel]), None):
            return ours
        if not self._rival and set_aside(capture, self._moves):
            return capture
        return parallel_capture(capture.with_suffix(""), len(parallel) + 1)

    def _is_ours(self, capture: Path) -> bool:
        return is_of_this_run(launches_in(capture), self._seat, time.time())

    def _enter_first_pass(self, capture: Path, places: list[Path]) -> None:
        """Another run may have other passes, which must not be read with ours."""
        others = [place for place in places if place != capture and place.is_dir()]
        running = (other for other in others if any(map(is_being_written, launches_in(other))))
        self._rival = next(itertools.filterfalse(self._is_ours, running), None)
        self._enter_named(capture)
        for other in [] if self._rival else others:
            with locked(other.parent):
                if not self._is_ours(other):
                    set_aside(other, self._moves)

    def _enter(self, capture: Path) -> None:
        self.path = capture / self._name
        make_directory(self.path)
        launch = {
            LAUNCH_KEY: VERSION,
            "command": masked_command(self._plan.command),
            "domains": self._plan.domains,
            **self._plan.naming,
            SEAT_KEY: self._seat._asdict(),
        }
        try:
            self._hold = Hold(self.path) if self._is_kept else None
            # Under a hidden name first, so that a reader never meets half of it.
            with (hidden := self.path / f".{LAUNCH_FILE}").open("x+b") as file:
                file.write(json.dumps(launch, indent=2).encode() + b"\n")
                file.flush()
                _check_mapping(file.fileno(), capture)
            hidden.rename(self.path / LAUNCH_FILE)
        except BaseException:
            self._remove(self.path)
            with suppress(OSError):
                capture.rmdir()
            raise


def set_aside(capture: Path, moves: Moves) -> bool:
    """Frees the name, unless that run goes on. Call it with the directory locked."""
    everyone = launches_in(capture)
    launches = list(itertools.filterfalse(is_bystander, everyone))
    has_bystanders = any(map(is_being_written, set(everyone) - set(launches)))
    if any(map(is_being_written, launches)):
        return False
    if not launches and (has_bystanders or not names_in(capture)):
        return True
    stem = capture.with_suffix("")
    earlier = earlier_capture(stem, number := next_number(stem))
    folder = move_exports(launches, earlier_folder(stem, number), moves)
    for source in launches if has_bystanders else [capture]:
        moves.move(source, earlier / source.relative_to(capture))
    tell(
        f"the earlier {capture} is now {earlier}"
        + f", and its files are in {folder}" * bool(folder)
    )
    return True


def move_exports(launches: list[Path], folder: Path, moves: Moves) -> Path | None:
    """Returns the folder, if there were any."""
    exports = {path: launch.parent.parent for launch in launches for path in exports_of(launch)}
    for path, directory in exports.items():
        moves.move(path, folder / path.relative_to(directory))
    return folder if exports else None


def _passes(directory: Path) -> list[Path]:
    """With the directory itself. Tried by name, since it may be too large to list quickly."""

    def numbered(parent: Path, prefix: str) -> Iterator[Path]:
        paths = (parent / f"{prefix}{number}" for number in itertools.count(1))
        return itertools.takewhile(os.path.isdir, paths)

    jobs = [*numbered(directory, "pass_"), *numbered(directory, "pmc_")]
    return [directory, *jobs, *(path for job in jobs for path in numbered(job, "pass_"))]


def new_capture(directory: Path, name: str) -> Path:
    """Makes NAME-TIME.wavetap, with a number added if that exists."""
    stem = f"{name}-{time.strftime('%Y%m%d-%H%M%S')}"
    attempt = 1
    while True:
        capture = directory / f"{stem}{f'-{attempt}' if attempt > 1 else ''}.wavetap"
        try:
            capture.mkdir()
        except FileExistsError:
            attempt += 1
        except OSError as error:
            raise system_error(directory, "write there", error) from error
        else:
            return capture


def _check_mapping(descriptor: int, capture: Path) -> None:
    try:
        mmap.mmap(descriptor, 1).close()
    except OSError as error:
        raise WavetapError(
            f"{capture}: this file system cannot map files ({error.strerror}); "
            "choose a local directory with -d"
        ) from error
