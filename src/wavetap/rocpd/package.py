"""Makes a `.rpdb` package: an index of databases, which may be gathered beside it."""

import filecmp
import itertools
import os
import shutil
from collections.abc import Callable, Sequence
from pathlib import Path

import yaml

from wavetap.common.files import read_head
from wavetap.errors import WavetapError
from wavetap.readers import find_inputs
from wavetap.readers.package_index import INDEX_NAME, PACKAGE_SUFFIX, is_index
from wavetap.readers.rocpd import DATABASE
from wavetap.rocpd.cleaning import cleaned_copy
from wavetap.writers.output import Outputs, whole_outputs


def databases_among(inputs: Sequence[str]) -> list[Path]:
    databases: dict[Path, Path] = {}
    for name in inputs:
        files = find_inputs([name]).items()
        found = {real: path for real, (path, form) in files if form is DATABASE}
        if not found:
            raise WavetapError(
                f"{name}: only rocpd databases can be packaged; "
                "`wavetap convert -f rocpd` writes one"
            )
        databases |= found
    return list(databases.values())


def package(
    databases: list[Path], folder: Path, gathers: bool, notice: Callable[[str], None]
) -> Path:
    """Returns the index. Every database in the folder is then clean, and no original is lost."""
    index = folder / INDEX_NAME
    if index.exists() and not is_index(index):
        raise WavetapError(f"{index}: this is no rocpd index, so it is not replaced; use -d")
    is_package = folder.suffix == PACKAGE_SUFFIX
    with whole_outputs(folder / index.stem, is_bare=True) as outputs:
        places = databases
        if is_package:
            outputs.earlier_name = folder.with_suffix("")  # Outside the package.
            for path in _databases_in(folder):
                _stage_cleaned(path, outputs.path(path.name), notice)
        if gathers:
            places = [_gather(path, outputs, notice) for path in databases]
        files = [
            os.path.relpath(path.parent.resolve() / path.name, folder.resolve()) for path in places
        ]
        section = {"rocpd_package_version": "1.0", "path": ".", "files": list(dict.fromkeys(files))}
        content = yaml.safe_dump({"rocprofiler-sdk": {"rocpd": section}}).encode()
        if not index.exists() or index.read_bytes() != content:
            outputs.path(INDEX_NAME).write_bytes(content)
    for path in _databases_in(folder) if is_package else []:
        if path.name not in files:
            notice(f"{path} is not in the new index; to keep it there, add it to -i")
    return index


def _databases_in(folder: Path) -> list[Path]:
    files = (path for path in sorted(folder.iterdir()) if path.is_file())
    return [path for path in files if DATABASE.recognises(path, read_head(path))]


def _stage_cleaned(path: Path, copy: Path, notice: Callable[[str], None]) -> bool:
    """False, and no copy, if it is clean."""
    for log in (Path(f"{path.resolve()}{suffix}") for suffix in ("-wal", "-journal")):
        if log.exists() and log.stat().st_size:
            raise WavetapError(f"{path}: part of it is still in {log.name}; is it being written?")
    if is_cleaned := cleaned_copy(path, copy):
        notice(f"{path}: packaged without its credentials and environment")
    return is_cleaned


def _gather(path: Path, outputs: Outputs, notice: Callable[[str], None]) -> Path:
    for place in (path, path.resolve()):
        if place.parent.samefile(outputs.directory):
            return place
    made = outputs.path(".copy")
    if not _stage_cleaned(path, made, notice):
        shutil.copyfile(path, made)
    # Processes on different hosts can have one pid, and so their databases one name.
    for count in itertools.count(1):
        staged = outputs.path(f"{count}_{path.name}" if count > 1 else path.name)
        holder = staged if staged.exists() else outputs.final_path(staged.name)
        if not os.path.lexists(holder):
            made.rename(staged)
            break
        if holder.is_file() and filecmp.cmp(made, holder, shallow=False):
            made.unlink()
            break
    return outputs.final_path(staged.name)
