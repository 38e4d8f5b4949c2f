"""Running wavetap and compilers as a user would."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.warm_start import run_warm

REPOSITORY = Path(__file__).resolve().parents[2]
PROGRAMS = REPOSITORY / "tests/programs"
FIXTURES = REPOSITORY / "tests/fixtures"
CORPUS = REPOSITORY.parent / "shared/corpus"
WAVETAP = [sys.executable, "-m", "wavetap"]
_TIMEOUT = 300
# How these were started makes no difference to them, as it does to those that start a program.
_ONLY_READ = {"summary", "query", "convert", "check", "rocpd", "counters", "hotspots"}
_ONLY_READ |= {"analyze", "diff", "report"}

needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="../shared/corpus is absent")


def run(*command, env=None, status=0, timeout=_TIMEOUT, **options):
    """`env` adds to ours. Any status passes if `status` is None."""
    result = subprocess.run(
        [str(word) for word in command],
        env=os.environ | {name: str(value) for name, value in (env or {}).items()},
        capture_output=True,
        text=True,
        errors="backslashreplace",
        timeout=timeout,
        **options,
    )
    assert status is None or result.returncode == status, result.stdout + result.stderr
    return result


def wavetap(*arguments, status=0, **options):
    words = [str(word) for word in arguments]
    if _ONLY_READ.intersection(words[:1]) and options.keys() <= {"cwd", "timeout"}:
        result = run_warm(words, options.get("cwd"), options.get("timeout", _TIMEOUT))
        assert status is None or result.returncode == status, result.stdout + result.stderr
    else:
        result = run(*WAVETAP, *words, status=status, **options)
    assert "Traceback" not in result.stderr, result.stderr
    return result


def refusal(*arguments, **options):
    """The one line with which wavetap refuses these arguments."""
    result = wavetap(*arguments, status=2, **options)
    assert result.stdout == ""
    (line,) = result.stderr.splitlines()
    return line


def query(trace, sql, *options):
    return json.loads(wavetap("query", trace, "--sql", sql, "--format", "json", *options).stdout)


def summary(trace, *options):
    return json.loads(wavetap("summary", trace, "--format", "json", *options).stdout)


def rates_by_kernel(trace):
    rows = json.loads(wavetap("counters", trace, "--rates", "--format", "json").stdout)
    return {row["kernel"]: row for row in rows}


def timeline(trace, directory, *options):
    wavetap("convert", trace, "-f", "pftrace", "-d", directory, *options)
    return Path(directory, "out_results.pftrace")


@dataclass
class Recording:
    capture: Path
    stdout: str
    stderr: str

    def __post_init__(self):
        self._trace = None

    @property
    def trace(self):
        import wavetap as package

        self._trace = self._trace or package.open(self.capture)
        return self._trace

    def rows(self, sql):
        return self.trace.sql(sql).fetchall()

    def value(self, sql):
        ((value,),) = self.rows(sql)
        return value

    def counts(self, table, column="name", where="true"):
        return dict(self.rows(f"SELECT {column}, count(*) FROM {table} WHERE {where} GROUP BY 1"))


# With samples come regions of Python's collections, at moments that a test cannot foresee.
UNSAMPLED = "--host-samples=false"


def record(directory, *command, options=(), name="run", is_sampled=False, **run_options):
    options = options if is_sampled else [UNSAMPLED, *options]
    result = wavetap("record", "-d", directory, "-o", name, *options, "--", *command, **run_options)
    return Recording(Path(directory, f"{name}.wavetap"), result.stdout, result.stderr)


def nvidia_includes():
    import nvidia

    return [f"-isystem{path}/cu13/include" for path in nvidia.__path__]


def compile_program(source, output, *flags, compiler=None):
    compiler = compiler or ("cc" if Path(source).suffix == ".c" else "c++")
    run(compiler, "-O1", "-Wall", "-Werror", "-pthread", PROGRAMS / source, "-o", output, *flags)
    return output
