import sys
from collections import Counter

import pytest
from support import perfetto
from support.commands import record, run, timeline

import wavetap

ANNOTATED = """
import asyncio, inspect, threading, wavetap

@wavetap.range("recursive")
def depth(n):
    "Documented."
    return n and 1 + depth(n - 1)

@wavetap.range("coroutine")
async def nap():
    await asyncio.sleep(0.02)
    wavetap.mark("in coroutine")

@wavetap.range("generator")
def items():
    sent = yield 1
    wavetap.mark("in generator")
    yield sent

@wavetap.range("async generator")
async def stream():
    try:
        yield 1
    except KeyError:
        wavetap.mark("in async generator")
        yield 2

async def main():
    await asyncio.gather(nap(), nap())
    source = stream()
    return [await anext(source), await source.athrow(KeyError()), await anext(source, None)]

generator = items()
print(depth(2), depth.__doc__, inspect.iscoroutinefunction(nap), next(generator), generator.send(5))
worker = threading.Thread(target=generator.close)
worker.start()
worker.join()
print(asyncio.run(main()))
try:
    with wavetap.range("raises"):
        raise ValueError
except ValueError:
    print("raised")
wavetap.pause()
with wavetap.range("paused"):
    wavetap.mark("paused")
wavetap.resume()
"""


def test_decorators_cover_the_work_and_change_nothing(tmp_path):
    recording = record(tmp_path, sys.executable, "-c", ANNOTATED)
    assert (
        recording.stdout
        == run(sys.executable, "-c", ANNOTATED).stdout
        == "2 Documented. True 1 5\n[1, 2, None]\nraised\n"
    )
    assert recording.counts("regions", where="kind = 'range' AND NOT unfinished") == {
        "recursive": 3,
        "coroutine": 2,
        "generator": 1,
        "async generator": 1,
        "raises": 1,
    }
    covered = """SELECT count(DISTINCT m.id) FROM regions m JOIN regions r
        ON m.name = 'in ' || r.name AND m.start_ns BETWEEN r.start_ns AND r.end_ns"""
    assert recording.value(covered) == recording.counts("regions", "kind")["mark"] == 4
    expected = Counter(recording.rows("SELECT name, start_ns, duration_ns FROM regions"))
    assert perfetto.slices(timeline(recording.capture, tmp_path)) == expected


OTHER_CALLABLES = """
import asyncio, functools, pickle, wavetap

@wavetap.range("cached")
@functools.cache
def cached(n): return n

class Holder:
    @wavetap.range("static")
    @staticmethod
    def static(n): return n
    @wavetap.range("method")
    @functools.cache
    def method(self, n): return n

shared = wavetap.range("shared")
async def task(name, before, inside):
    await asyncio.sleep(before)
    with shared:
        wavetap.mark(name)
        await asyncio.sleep(inside)
async def main():
    await asyncio.gather(task("first", 0, 0.1), task("second", 0.01, 0.5))

asyncio.run(main())
print(cached(1), cached.cache_info().misses, Holder().static(2), Holder().method(3))
print(pickle.loads(pickle.dumps(cached)) is cached)
"""


def test_other_callables_and_a_range_shared_by_tasks(tmp_path):
    recording = record(tmp_path, sys.executable, "-c", OTHER_CALLABLES)
    assert recording.stdout == "1 1 2 3\nTrue\n"
    assert recording.counts("regions", where="kind = 'range'") == {
        "cached": 1,
        "static": 1,
        "method": 1,
        "shared": 2,
    }
    ends = recording.rows("SELECT end_ns FROM regions WHERE name = 'shared' ORDER BY start_ns")
    assert ends == sorted(ends)


AS_AN_OBJECT = """
import contextlib, copy, gc, inspect, pickle, sys, weakref, wavetap

class Labelled(wavetap.range):
    def __init__(self, name):
        super().__init__(name=name)
        self.label = name
    def __enter__(self):
        print("entering", self.label)
        return super().__enter__()

for original in wavetap.range("plain"), Labelled("subclass"):
    with original as entered, copy.deepcopy(original), pickle.loads(pickle.dumps(original)):
        print(entered is original, type(original), isinstance(original, wavetap.range))
print(wavetap.range.__doc__, inspect.signature(wavetap.range))

name = "stacked" + "!" * len(sys.argv)
references, stacked = sys.getrefcount(name), wavetap.range(name)
with contextlib.ExitStack() as stack:
    stack.enter_context(stacked), stack.enter_context(stacked)
print(stacked.__exit__(None, None, None))
del stacked
print(sys.getrefcount(name) - references)

class Owner: pass
owner = Owner()
owner.range, alive = wavetap.range(owner), weakref.ref(owner)
del owner
gc.collect()
print(alive())
"""


def test_a_range_is_the_same_object_recorded_or_not(tmp_path):
    recording = record(tmp_path, sys.executable, "-c", AS_AN_OBJECT)
    assert recording.stdout == run(sys.executable, "-c", AS_AN_OBJECT).stdout
    assert recording.stdout.endswith("None\n0\nNone\n")
    assert recording.counts("regions", where="NOT unfinished") == {
        "plain": 3,
        "subclass": 3,
        "stacked!": 2,
    }
    ends = recording.rows("SELECT end_ns FROM regions WHERE name = 'stacked!' ORDER BY id")
    assert ends == sorted(ends, reverse=True)


def test_any_name_is_kept(tmp_path):
    script = r"""
import wavetap
for name in ["a\0b", "a", "名", "\udcff", 7, None]:
    with wavetap.range(name):
        wavetap.mark(name)
"""
    recording = record(tmp_path, sys.executable, "-c", script)
    for kind in "range", "mark":
        names = recording.rows(f"SELECT name FROM regions WHERE kind = '{kind}' ORDER BY id")
        assert [name for (name,) in names] == ["a\0b", "a", "名", "\\udcff", "7", "None"]


def test_importing_wavetap_loads_nothing_heavy():
    script = "import sys, wavetap; print({'numpy', 'duckdb', 'ctypes', 'rich'} & set(sys.modules))"
    assert run(sys.executable, "-c", script).stdout == "set()\n"


def test_open_takes_parameters_and_raises_our_error(tmp_path):
    script = "import wavetap; wavetap.mark('''it's; DROP TABLE regions''')"
    capture = record(tmp_path, sys.executable, "-c", script).capture
    with wavetap.open(str(capture)) as trace:
        assert isinstance(trace, wavetap.Trace)
        found = trace.sql(
            "SELECT count(*) FROM regions WHERE name = ?", ["it's; DROP TABLE regions"]
        )
        assert found.fetchall() == [(1,)]
        with pytest.raises(wavetap.WavetapError, match="nowhere"):
            trace.sql("SELECT * FROM nowhere")
    with pytest.raises(wavetap.WavetapError, match="No such file"):
        wavetap.open(tmp_path / "missing")
    assert wavetap.open(capture).sql("SELECT count(*) FROM regions").fetchall() == [(1,)]
