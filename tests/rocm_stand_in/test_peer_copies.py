"""Copies between two GPUs, named as rocprofiler-sdk 1.3 names them in hsa/async_copy.cpp."""

import csv
import json
import sqlite3
from collections import Counter
from contextlib import closing

import pytest
from capture_writer import CaptureWriter
from support.commands import query, summary, wavetap

from wavetap.schema.capture import CONSTANTS

HOST, GPU, OTHER = 0, 1, 2
UP, DOWN, ACROSS = (
    f"MEMORY_COPY_{way}" for way in ("HOST_TO_DEVICE", "DEVICE_TO_HOST", "DEVICE_TO_DEVICE")
)
# What the SDK says, and what happened.
COPIES = [
    ((UP, HOST, GPU), (UP, HOST, GPU)),
    ((DOWN, OTHER, HOST), (DOWN, OTHER, HOST)),
    ((UP, GPU, OTHER), (ACROSS, GPU, OTHER)),
    ((DOWN, GPU, OTHER), (ACROSS, OTHER, GPU)),
    ((UP, OTHER, OTHER), (UP, OTHER, OTHER)),  # From OpenMP's pinned memory.
    ((ACROSS, GPU, OTHER), (ACROSS, GPU, OTHER)),
]
REPORTED, TRUE = map(list, zip(*COPIES, strict=True))


def write_capture(directory, copies):
    with CaptureWriter(directory / "run.wavetap/launch/100.events") as capture:
        text = capture.text
        for device in (HOST, GPU, OTHER):
            fact = {"subject": text("device"), "key": text("type"), "type": CONSTANTS["value_text"]}
            capture.add("Property", owner=device, value=text("GPU" if device else "CPU"), **fact)
        for number, (name, source, target) in enumerate(copies, 1):
            times = {"start_ns": 100 * number, "end_ns": 100 * number + 50}
            ends = {"src_device": source, "dst_device": target, "device": source or target}
            capture.add("Copy", name=text(name), correlation_id=number, tid=100, **times, **ends)
    return directory / "run.wavetap"


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    """rocprofv3's files are ours with the SDK's names put back, since we never write those."""
    directory = tmp_path_factory.mktemp("copies")
    write_capture(directory, REPORTED)
    plain = write_capture(directory / "plain", [(ACROSS, *ends) for _, *ends in REPORTED])
    wavetap("convert", plain, "-f", "csv", "json", "rocpd", "-d", directory / "files")
    names = [name for name, _, _ in REPORTED]

    path = directory / "files/out_memory_copy_trace.csv"
    path.write_text(path.read_text().replace(ACROSS, "{}").format(*names))
    (directory / "lone.csv").write_text(path.read_text())

    path = directory / "files/out_results.json"
    document = json.loads(path.read_text())
    (entry,) = document["rocprofiler-sdk-tool"]
    for record, name in zip(entry["buffer_records"]["memory_copy"], names, strict=True):
        operations = entry["strings"]["buffer_records"][record["kind"]]["operations"]
        record["operation"] = operations.index(name)
    path.write_text(json.dumps(document))

    with closing(sqlite3.connect(directory / "files/out_results.db")) as database, database:
        ((guid,),) = database.execute("SELECT guid FROM rocpd_info_process")
        suffix = guid.replace("-", "_")
        ids = {UP: 9001, DOWN: 9002}
        for name, number in ids.items():
            insert = f"INSERT INTO rocpd_string_{suffix} (id, string) VALUES (?, ?)"
            database.execute(insert, [number, name])
        for number, name in enumerate(names, 1):
            update = f"UPDATE rocpd_memory_copy_{suffix} SET name_id = coalesce(?, name_id)"
            database.execute(f"{update} WHERE start = {100 * number}", [ids.get(name)])
    return directory


@pytest.mark.parametrize(
    "names",
    [
        "run.wavetap",
        "files/out_results.db",
        "files/out_results.json",
        "files/out_memory_copy_trace.csv files/out_agent_info.csv",
    ],
)
def test_the_agents_decide_the_direction(inputs, names):
    first, *rest = (inputs / name for name in names.split())
    sql = "SELECT name, src_device, dst_device FROM memory_copies ORDER BY start_ns"
    rows = json.loads(wavetap("query", first, *rest, "--sql", sql, "--format", "json").stdout)
    assert [tuple(row.values()) for row in rows] == TRUE


def test_without_the_agents_other_copies_show_which_are_gpus(inputs):
    rows = query(inputs / "lone.csv", "SELECT name FROM memory_copies ORDER BY start_ns")
    assert [row["name"] for row in rows] == [name for name, _, _ in TRUE]


def test_the_summary_of_a_capture(inputs):
    calls = {row["name"]: row["calls"] for row in summary(inputs / "run.wavetap")}
    assert calls == Counter(name for name, _, _ in TRUE)


def test_the_rocpd_commands(inputs, tmp_path):
    database = inputs / "files/out_results.db"
    wavetap("rocpd", "convert", "-i", database, "-f", "csv", "-d", tmp_path, "-o", "out")
    rows = csv.DictReader((tmp_path / "out_memory_copy_trace.csv").read_text().splitlines())
    assert [(r["Direction"], r["Source_Agent_Id"], r["Destination_Agent_Id"]) for r in rows] == [
        (name, f"Agent {source}", f"Agent {target}") for name, source, target in TRUE
    ]
