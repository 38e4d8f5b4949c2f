"""The report and the viewer, in one headless Chromium."""

import contextlib
import http.client
import json
import re
import signal
import sys
from collections import Counter
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect
from support import perfetto
from support import planted_job as job
from support.browser import PERFETTO, Visit, chromium, tunnel
from support.commands import PROGRAMS, WAVETAP, refusal, wavetap
from support.driven import Child, Driven

import wavetap as package


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return job.write_planted_job(tmp_path_factory.mktemp("job") / "<u>job.wavetap")


@pytest.fixture(scope="module")
def open_report(browser, capture):
    page, samples = capture.parent / "page.html", capture.parent / "samples"
    samples.mkdir()
    job.write_pc_samples(samples)
    job.write_counted_kernel(samples)
    wavetap("report", capture, samples, "--source-dir", samples, "-o", page)
    with Visit(browser, page.as_uri()) as visit:
        yield visit


@pytest.fixture
def report(open_report):
    yield open_report
    assert open_report.strays == [] and open_report.errors == []


@contextlib.contextmanager
def viewing(trace, directory):
    with Child(directory / "view.log", *WAVETAP, "view", trace, env={"TMPDIR": directory}) as child:
        yield urlsplit(child.read_line().strip())
        child.process.send_signal(signal.SIGTERM)
        child.finish(128 + signal.SIGTERM)
    assert list(directory.glob("wavetap-*")) == []


@pytest.fixture(scope="module")
def address(capture, tmp_path_factory):
    with viewing(capture, tmp_path_factory.mktemp("view")) as url:
        yield url


def label(visit, section, text):
    return visit.page.locator(f"#{section} svg text").get_by_text(text, exact=True).first


def drag_timeline(visit, start, end):
    """From one share of the width to another."""
    area = visit.page.locator("#timeline .nsewdrag")
    (middle, y), width = visit.centre_of(area), area.bounding_box()["width"]
    before = visit.page.locator(".readout").inner_text()
    visit.page.mouse.move(middle + (start - 0.5) * width, y)
    visit.page.mouse.down()
    visit.page.mouse.move(middle + (end - 0.5) * width, y, steps=2)
    visit.page.mouse.up()
    expect(visit.page.locator(".readout")).not_to_have_text(before)
    expect(visit.page.locator("#timeline .chart")).to_have_attribute("aria-busy", "false")


def column(visit, section, number):
    return visit.page.locator(f"#{section} tbody tr > td:nth-child({number})").all_text_contents()


def test_kernel_tables_sort_filter_and_open(report):
    page, calls = report.page, 2 * job.STEPS * (job.KERNELS_A_STEP - 1)
    assert column(report, "kernels", 1) == [job.KERNEL, job.COLLECTIVE, job.RARE_KERNEL]
    assert column(report, "kernels", 3) == ["31.8 ms", "23.0 ms", "168 µs"]
    assert column(report, "kernels", 4) == [f"{calls:,}", "20", "21"]
    page.get_by_role("button", name="Max").click()
    assert column(report, "kernels", 7) == ["1.90 ms", "8.00 µs", "8.00 µs"]
    page.get_by_role("button", name="Max").click()
    assert column(report, "kernels", 7)[-1] == "1.90 ms"

    page.get_by_placeholder("Filter by name").fill("ALLREDUCE")
    assert column(report, "kernels", 1) == [job.COLLECTIVE]
    page.locator("#kernels tbody tr").click()
    expect(page.locator("#kernels .details dl")).to_contain_text("400 µs to 1.90 ms")
    tooltip = report.point_at(page.locator("#kernels .details .point").last)
    expect(tooltip).to_have_text(re.compile("^10 calls.* to 1.90 ms$"))
    page.get_by_placeholder("Filter by name").fill("")


def test_names_are_text_on_the_timeline_and_its_window_is_exact(report, capture):
    page = report.page
    page.get_by_role("button", name="Whole trace").click()
    expect(page.locator(".options")).to_have_text(
        f"--start {job.ORIGIN} --end {job.ORIGIN + job.STEPS * job.STEP_NS}"
    )
    expect(report.point_at(label(report, "timeline", job.STEP)).locator("b")).to_have_text(job.STEP)
    drag_timeline(report, 0.04, 0.08)
    for name in (job.LOADING, job.WORKING):
        expect(report.point_at(label(report, "timeline", name)).locator("b")).to_have_text(name)
    drag_timeline(report, 0.6, 0.62)
    drag_timeline(report, 0.4, 0.6)
    tooltip = report.point_at(label(report, "timeline", job.KERNEL))
    expect(tooltip.locator("b")).to_have_text(job.KERNEL)
    expect(tooltip).to_contain_text("Rank 0 · GPU 0 · stream 7")


def test_findings_and_the_breakdown_are_those_of_analyze(report, capture):
    page = report.page
    findings = json.loads(wavetap("analyze", capture.parent, "--format", "json").stdout)
    cards = page.locator(".finding").all_text_contents()
    assert len(cards) == len(findings) and job.LOADING in cards[0]
    for card, finding in zip(cards, findings, strict=True):
        assert all(finding[key] in card for key in ("title", "evidence", "where", "advice"))
    assert "ran kernels one at a time" in page.locator("#findings .note").text_content()
    page.get_by_role("button", name="Show on the timeline").first.click()
    start, end = map(int, page.locator(".options").text_content().split()[1::2])
    assert start <= findings[0]["start_ns"] < findings[0]["end_ns"] <= end < start + 2 * job.STEP_NS

    # Rank 0 computes for 16 ms, between its first kernel at 6.001 ms and its last end at 99.902.
    tooltip = report.point_at(page.locator("#breakdown .point path").first)
    expect(tooltip).to_contain_text("Compute: 16.0 ms17.0% of 93.9 ms")
    assert column(report, "breakdown", 2)[0].startswith(f"{job.STEP} > {job.LOADING}")
    assert column(report, "ranks", 1) == ["Rank 1 · GPU 0straggler", "Rank 0 · GPU 0"]
    assert column(report, "ranks", 4) == ["0 ns", "15.0 ms"]
    assert column(report, "memory", 3) == ["10.0 MiB"] * 2
    assert f"10 of “{job.STEP}”. A steady one takes 10.0 ms" in page.locator("#steps").inner_text()


def test_the_flame_graph_adds_up_and_zooms(report):
    page = report.page
    tooltip = report.point_at(label(report, "flame", job.WORKING))
    expect(tooltip).to_have_text(f"{job.WORKING}32.0 ms, 58.2% of the GPU time")
    page.locator("#flame").get_by_role("button", name="By stack").click()
    expect(report.point_at(label(report, "flame", job.OPERATOR))).to_contain_text(job.OPERATOR)
    page.mouse.click(*report.centre_of(label(report, "flame", job.OPERATOR)))
    expect(page.locator("#flame svg text")).to_have_text([job.OPERATOR, job.KERNEL])
    page.locator("#flame").get_by_role("button", name="By range").click()


def test_the_roofline_and_the_source_show_what_was_measured(report):
    tooltip = report.point_at(report.page.locator("#roofline .point"))
    expect(tooltip).to_have_text(f"{job.RARE_KERNEL}4.00 TFLOP/s at 2.00 a byte2.00 TB/s")
    expect(label(report, "roofline", job.RARE_KERNEL)).to_be_attached()
    expect(label(report, "roofline", "Memory: 4.00 TB/s")).to_be_attached()
    shares, numbers, texts = (column(report, "source .listing", n) for n in (1, 2, 3))
    assert numbers == [str(number) for number in range(2, 12)]
    assert {text: share for text, share in zip(texts, shares, strict=True) if share} == {
        job.HOT_LINE: "75.0%",
        "line 9": "25.0%",
    }


def test_no_name_becomes_markup(report, capture):
    page = report.page
    assert page.title() == f"{capture.name}, samples · wavetap"
    assert page.locator("h1").inner_text() == f"{capture.name}, samples"
    assert page.locator(".command").inner_text() == job.COMMAND
    assert job.MODEL in page.locator("header .facts").inner_text()
    page.locator("#kernels").get_by_role("button", name="Ranges").click()
    assert column(report, "kernels", 1) == [job.STEP, job.LOADING, job.WORKING]
    page.locator("#kernels").get_by_role("button", name="Kernels", exact=True).click()
    assert page.locator("img, u, i, br, svg a, [onload], main script").count() == 0
    assert page.evaluate("typeof hacked") == "undefined"
    assert "Permission is hereby granted" in page.locator("footer").text_content()


@pytest.mark.soak
def test_a_window_reaches_perfetto_and_downloads_through_a_tunnel(
    browser, address, capture, tmp_path
):
    with (
        tunnel(address.port) as port,
        Visit(browser, f"http://localhost:{port}{address.path}") as visit,
    ):
        page = visit.page
        expect(label(visit, "timeline", job.STEP)).to_be_attached()
        drag_timeline(visit, 0.36, 0.38)
        drag_timeline(visit, 0.5, 0.52)
        drag_timeline(visit, 0.3, 0.7)
        expect(label(visit, "timeline", job.KERNEL)).to_be_attached()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download").click()
        download.value.save_as(tmp_path / "downloaded")
        assert visit.strays == []

        with visit.context.expect_page() as opened:
            page.get_by_role("button", name="Open in Perfetto").click()
        opened.value.wait_for_function("window.received")
        title, data = opened.value.evaluate(
            "[received.title, [...new Uint8Array(received.buffer)]]"
        )
        assert visit.strays == [PERFETTO] and visit.errors == []
        edges = re.fullmatch(r"window_(\d+)_(\d+).pftrace", download.value.suggested_filename)

    assert title.startswith(capture.name)
    (tmp_path / "opened").write_bytes(bytes(data))
    start, end = map(int, edges.groups())
    assert 0 < end - start < 3 * job.PERIOD_NS
    with package.open(capture) as trace:
        touching = (
            "SELECT name, start_ns, duration_ns FROM {} WHERE start_ns <= $2 AND end_ns >= $1"
        )
        both = " UNION ALL ".join(map(touching.format, ["kernels", "regions"]))
        expected = Counter(trace.sql(both, [start, end]).fetchall())
    assert {name for name, *_ in expected} >= {job.STEP, job.WORKING, job.KERNEL}
    slices, ranges = perfetto.ask(
        tmp_path / "opened",
        "SELECT name, ts, dur FROM slice",
        "SELECT DISTINCT string_value FROM args WHERE key = 'debug.range'",
    )
    assert Counter(slices) == expected and ranges == [(job.WORKING,)]
    assert perfetto.slices(tmp_path / "downloaded") == expected


@pytest.mark.soak
def test_the_viewer_follows_a_growing_capture(browser, tmp_path):
    with (
        Driven(tmp_path, [sys.executable, PROGRAMS / "driven/markers.py"], []) as program,
        viewing(program.recording().capture, tmp_path) as url,
        Visit(browser, url.geturl()) as visit,
    ):
        page = visit.page
        expect(page.locator("main")).to_contain_text("no events")
        program.do("steps(1, 'first', 0.01)")
        page.get_by_role("button", name="Read again").click()
        expect(label(visit, "timeline", "first")).to_be_attached()
        expect(page.locator("h1")).to_contain_text("Still recording")
        page.get_by_label("Follow").check()
        program.do("steps(7, 'later')")
        program.finish()
        expect(page.locator("h1")).not_to_contain_text("Still recording")
        assert (
            dict(zip(*(column(visit, "kernels", n) for n in (1, 4)), strict=True))["later"] == "7"
        )
        assert visit.strays == [] and visit.errors == []


def request(address, path, method="GET", **headers):
    with contextlib.closing(http.client.HTTPConnection(address.netloc, timeout=120)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()


def test_the_server_wants_its_token_a_loopback_name_and_its_own_origin(address, capture):
    window = f"?start={job.ORIGIN}&end={job.ORIGIN + 1000}"
    routes = [("GET", route + window) for route in ("", "timeline", "count", "window.pftrace")]
    for method, route in [*routes, ("POST", "refresh")]:
        path = address.path + route
        refused = [
            request(address, f"/{route}", method),
            request(address, f"{address.path[:-2]}/{route}", method),
            request(address, path, method, Host="other.invalid"),
            request(address, path, method, Host=f"localhost.other.invalid:{address.port}"),
            request(address, path, method, Origin="http://other.invalid"),
            request(address, path, method, Origin="null"),
            request(address, path, method, Host="localhost:1", Origin="http://localhost:2"),
        ]
        assert [status for status, _ in refused] == [403] * len(refused)
        assert all(len(body) < 100 for _, body in refused)
    counted = request(
        address, f"{address.path}count{window}", Host="localhost:1", Origin="http://localhost:1"
    )
    assert counted == (200, b"6")  # Two ranges and an allocation on each rank.
    assert request(address, address.path[:-1])[0] == 302
    assert request(address, f"{address.path}other")[0] == 404
    for query in ["", "start=5&end=5", "start=1&end=x", f"start=0&end={'9' * 19}"]:
        assert request(address, f"{address.path}timeline?{query}")[0] == 400

    sockets = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
    listening = [s[1] for s in sockets if s[1].endswith(f":{address.port:04X}") and s[3] == "0A"]
    assert listening == [f"0100007F:{address.port:04X}"]
    assert "cannot listen on it" in refusal("view", capture, "--port", address.port)
