"""Output files that appear whole or not at all, and move aside what had their names."""

import errno
import functools
import importlib
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from wavetap.common.aside import Moves, earlier_folder
from wavetap.common.holding import locked
from wavetap.common.scratch import staging_folder
from wavetap.errors import WavetapError, system_error
from wavetap.terminal.messages import tell
from wavetap.writers import FORMATS, WriteOptions, usable_format

if TYPE_CHECKING:
    from wavetap.trace.store import Store


def make_directory(directory: Path) -> None:
    try:
        directory.mkdir(parents=True, exist_ok=True)
    except FileExistsError as error:
        raise system_error(directory, "write there", OSError("Not a directory")) from error
    except OSError as error:
        raise system_error(directory, "create this directory", error) from error


class Outputs:
    """The files and directories of one command, all named `STEM_SUFFIX`, or bare `SUFFIX`.

    They are made in a hidden directory, under their final names, and published together. `stem` may
    be a text, because rocprofv3's `-o sub/` gives `sub/_results.db`.
    """

    def __init__(self, stem: Path | str, make_staging: Callable[[], Path], is_bare: bool) -> None:
        self.directory = Path(f"{stem}_").parent
        self.prefix = "" if is_bare else Path(f"{stem}_").name
        self.published: list[Path] = []
        self.made: list[str] = []  # By `prepare`.
        # What had the names goes into NAME.earlier.
        self.earlier_name = self.directory / (Path(f"{stem}_").name[:-1] or "out")
        self.directory_of_unprefixed = self.directory
        # Is given the taken paths, under the lock. A word that it returns joins every name.
        self.own_word: Callable[[list[Path]], str | None] | None = None
        self._make_staging = make_staging
        self._outdated: list[Path] = []
        self._companions: list[Path] = []
        self._inputs: set[Path] = set()
        self._current = Path(stem)  # What a failure is blamed on.

    @functools.cached_property
    def _staging(self) -> Path:
        """Made on first need, so that a failure has a file to name."""
        return self._make_staging()

    def final_path(self, suffix: str) -> Path:
        return self.directory / (self.prefix + suffix)

    def path(self, suffix: str) -> Path:
        """Where to make a file or a directory. Whatever is made beside it is published too."""
        self._current = self.final_path(suffix)
        return self._staging / self._current.name

    def open(self, suffix: str) -> BinaryIO:
        return self.path(suffix).open("xb")

    def replaces(self, suffix: str) -> None:
        """Names a file of the set. If none is made, an earlier export's must not stay in it."""
        self._outdated.append(self.final_path(suffix))

    def goes_with_set(self, suffix: str) -> None:
        """Names a file that describes the set, and so leaves with an earlier one."""
        self._companions.append(self.final_path(suffix))

    def protect(self, inputs: Iterable[str | Path]) -> None:
        """Nothing is published if one of these files would lose its name."""
        self._inputs.update(Path(os.path.realpath(name)) for name in inputs)

    def adopt(self, part: "Outputs") -> None:
        """Takes over what another process has made. Files of one name are joined end to end."""
        self._outdated += part._outdated
        self._companions += part._companions
        self._inputs |= part._inputs
        for name in part.made:
            self._current = self.directory / name
            made, ours = part._staging / name, self._staging / name
            if ours.exists():
                with made.open("rb") as more, ours.open("ab") as file:
                    file.writelines(iter(functools.partial(more.read, 1 << 20), b""))
                made.unlink()
            else:
                made.rename(ours)

    def _publish(self) -> None:
        if not self._outdated and "_staging" not in vars(self):
            return
        targets = self._targets("")
        self._check(targets)
        if not self.own_word and self._are_there_already(targets):
            for self._current in targets.values():
                self._current.touch()
            self.published = list(targets.values())
            return
        with locked(self.directory), Moves() as moves:
            if self.own_word and (word := self.own_word(self._taken(targets))):
                targets = self._targets(f"{word}_")
                taken = list(filter(os.path.lexists, targets.values()))
            else:
                taken = self._taken(targets)
            folder = earlier_folder(self.earlier_name) if taken else Path()
            for self._current in taken:
                moves.move(self._current, folder / self._current.name)
            for made, self._current in targets.items():
                moves.move(made, self._current)
        self.published = list(targets.values())
        if taken:
            more = f" and {len(taken) - 1} more are" if len(taken) > 1 else " is"
            tell(f"the earlier {taken[0].name}{more} now in {folder}")

    def _targets(self, word: str) -> dict[Path, Path]:
        return {
            made: self.final_path(word + made.name.removeprefix(self.prefix))
            if word or made.name.startswith(self.prefix)
            else self.directory_of_unprefixed / made.name
            for made in sorted(self._staging.iterdir())
        }

    def _taken(self, targets: dict[Path, Path]) -> list[Path]:
        taken = [*filter(os.path.lexists, targets.values()), *filter(Path.is_file, self._outdated)]
        if set(taken) & set(self._outdated):
            taken += (path for path in self._companions if path.is_file())
        return list(dict.fromkeys(taken))

    def _check(self, targets: dict[Path, Path]) -> None:
        guarded = {place for path in self._inputs for place in (path, *path.parents)}
        for path in self._taken(targets):
            if Path(os.path.realpath(path)) in guarded:
                raise WavetapError(f"{path}: this input would be replaced; choose another -d or -o")
        for made, self._current in targets.items():
            if self._current.exists() and self._current.is_dir() != made.is_dir():
                code = errno.ENOTDIR if made.is_dir() else errno.EISDIR
                raise OSError(code, os.strerror(code))
            if self._current.exists() and not made.is_dir() and not self._current.is_file():
                raise OSError("it is a pipe or a device; name a file")

    def _are_there_already(self, targets: dict[Path, Path]) -> bool:
        """The same command again must not pile up copies."""
        import filecmp

        others = set(self._taken(targets)) - {*targets.values(), *self._companions}
        return not others and all(
            os.access(path, os.W_OK) and filecmp.cmp(made, path, shallow=False)
            for made, path in targets.items()
        )


@contextmanager
def whole_outputs(stem: Path | str, is_bare: bool = False) -> Iterator[Outputs]:
    stack = ExitStack()
    outputs: Outputs = Outputs(
        stem, lambda: stack.enter_context(staging_folder(outputs.directory)), is_bare
    )
    make_directory(outputs.directory)
    try:
        with stack:
            yield outputs
            outputs._publish()
    except BrokenPipeError:
        raise
    except OSError as error:
        raise system_error(outputs._current, "write it", error) from error


@contextmanager
def one_output(path: Path, inputs: Iterable[str | Path] = ()) -> Iterator[Path]:
    """Gives the place to make it in. It must not be one of the `inputs`."""
    with whole_outputs(path.parent / path.stem, is_bare=True) as outputs:
        outputs.protect(inputs)
        yield outputs.path(path.name)


def write_format(store: "Store", format_name: str, outputs: Outputs, options: WriteOptions) -> None:
    """Makes `STEM_results.pftrace` and so on, as rocprofv3 names its files."""
    outputs.protect(store.inputs)
    importlib.import_module(FORMATS[usable_format(format_name)]).write(store, outputs, options)


def export(store: "Store", format_name: str, stem: Path, options: WriteOptions) -> list[Path]:
    with whole_outputs(stem) as outputs:
        write_format(store, format_name, outputs, options)
    return outputs.published


def _new_folder(directory: Path) -> Path:
    (folder := directory / os.urandom(6).hex()).mkdir()
    return folder


def prepare(
    store: "Store", format_name: str, stem: Path, options: WriteOptions, directory: Path
) -> Outputs:
    """Like `export`, but leaves the files in `directory`, for `adopt`. Each try has its own."""
    outputs = Outputs(stem, functools.partial(_new_folder, directory), is_bare=False)
    try:
        write_format(store, format_name, outputs, options)
        outputs.made = sorted(path.name for path in outputs._staging.glob("*"))
    except OSError as error:
        raise system_error(outputs._current, "write it", error) from error
    return outputs
