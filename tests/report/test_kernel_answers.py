"""Verdicts and estimates in the report, against `wavetap counters`."""

import json
import re

import numpy as np
import pytest
from capture_writer import CaptureWriter
from support.browser import PHONE, Visit, clipped_on_a_phone, page_of
from support.commands import wavetap
from support.counted_kernels import verdict_rows
from support.cuda_runs import saved_run
from support.streamed_samples import add_to_capture, samples_of, saved_timeline

from wavetap.schema.capture import CONSTANTS


def test_the_verdicts_are_those_of_counters_in_their_order(browser, tmp_path):
    capture = saved_run("pmc_roofline", tmp_path).capture
    rows = verdict_rows(capture)
    with Visit(browser, page_of(capture, tmp_path), viewport=PHONE, is_mobile=True) as visit:
        cards = visit.page.locator("#verdicts .judged").all_text_contents()
        assert clipped_on_a_phone(visit) == []
    assert len(cards) == 3
    for card, row in zip(cards, rows, strict=True):
        assert card.startswith(row["kernel"]) and f"{row['gain_percent']:.0f}%up to" in card
        assert all(row[key] in card for key in ("kind", "evidence", "advice"))


@pytest.mark.soak
def test_what_streamed_counters_give_is_marked_as_estimated(browser, tmp_path):
    recording = saved_run("job_generate_healthy", tmp_path)
    capture = add_to_capture(recording.capture, samples_of(saved_timeline(recording, 0), 0))
    longest = json.loads(wavetap("counters", capture, "--rates", "--format=json").stdout)[0]
    told = wavetap("analyze", capture, "--table", "operators", "--format=json").stdout
    estimated = {row["operator"] for row in json.loads(told) if row["estimated"]}
    with Visit(browser, page_of(capture, tmp_path)) as visit:
        visit.press("Estimates by kernel", "#counters")
        assert visit.column("counters", "Of its peak")[0] == f"{longest['bandwidth_percent']:.1f}%"
        visit.press("Operators", "#operators")
        visit.press(re.compile("Show all"), "#operators")
        rows = zip(*(visit.column("operators", c) for c in ("Operator", "Bound by")), strict=True)
        marked = {operator for operator, bound in rows if bound.endswith("(estimated)")}
    assert marked == estimated != set()


@pytest.mark.soak
def test_kernels_inside_whole_graphs_are_estimates_without_a_spread(browser, tmp_path):
    with CaptureWriter(tmp_path / "whole.events") as writer:
        text, starts = writer.text, np.array([10_000, 20_000])
        facts = [("process", 0, "whole_graphs", "1")]
        for node, (name, mean_ns) in enumerate([("long", "30"), ("short", "10")]):
            told = {"graph_exec": "1", "threads": "1", "count": "1", "mean_ns": mean_ns}
            told["mangled_name"] = name
            facts += [("graph_kernel", node, *pair) for pair in told.items()]
        for subject, number, key, value in facts:
            texts = {"subject": text(subject), "key": text(key), "value": text(value)}
            writer.add("Property", owner=number, type=CONSTANTS["value_text"], **texts)
        times = {"start_ns": starts, "end_ns": starts + 4000}
        writer.add("Kernel", name=text("whole replay of graph 1"), graph_exec=1, **times)
    with Visit(browser, page_of(tmp_path / "whole.events", tmp_path)) as visit:
        visit.press("Inside whole graphs (estimated)")
        columns = [visit.column("kernels", title) for title in ("Name", "Total", "p99")]
    assert columns == [["long", "short"], ["6.00 µs", "2.00 µs"], []]


@pytest.mark.soak
def test_times_that_were_mended_are_marked(browser, tmp_path):
    with CaptureWriter(tmp_path / "early.events") as writer:
        starts, launches = np.array([1, 5]) * 10**9, np.array([3, 4]) * 10**9
        times = {"start_ns": starts, "end_ns": starts + 10**9, "launch_ns": launches}
        writer.add("Kernel", name=writer.text("k"), stream=7, tid=100, **times)
    with Visit(browser, page_of(tmp_path / "early.events", tmp_path)) as visit:
        told = [visit.select("7 work", s * 10**9, (s + 1) * 10**9)["Duration"] for s in (3, 5)]
    assert told == ["1.00 s (estimated: the recorded times are impossible)", "1.00 s"]
