"""`wavetap view`: its server, and its page while the capture grows."""

import contextlib
import http.client
import json
import re
import threading
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from capture_writer import CaptureWriter
from playwright.sync_api import expect
from support import perfetto
from support import planted_job as job
from support.browser import PERFETTO, Visit, tunnel, viewing
from support.commands import refusal
from support.driven import ADD_ONE, GROWING, Driven, wait_until

import wavetap as package
from wavetap.readers import read_inputs
from wavetap.readers.capture.kept import KeptCaptures
from wavetap.report import ReportOptions
from wavetap.report.growth import look_at, progress_of
from wavetap.report.server import Server
from wavetap.report.viewer import Viewer
from wavetap.schema.capture import CONSTANTS


@pytest.fixture(scope="module")
def address(capture, tmp_path_factory):
    with viewing(capture, tmp_path_factory.mktemp("view")) as url:
        yield url


def request(address, path, method="GET", **headers):
    with contextlib.closing(http.client.HTTPConnection(address.netloc, timeout=120)) as connection:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()


def test_the_server_wants_its_token_a_loopback_name_and_its_own_origin(address, capture):
    window = f"?start={job.ORIGIN}&end={job.ORIGIN + 1000}"
    routes = [
        ("GET", route + window)
        for route in ("", "content", "timeline", "event", "count", "window.pftrace")
    ]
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

    for method, route, told in [
        ("GET", "event?id=1&start=x", b"as its start"),
        ("GET", "event?id=1'&start=0", b"as its id"),
        ("GET", "event?id=1&start=0", b"no event with the id 1"),
        ("POST", "refresh", b"as its reading"),
    ]:
        status, body = request(address, address.path + route, method)
        assert status == 400 and told in body
    widest = f"{address.path}timeline?start={-(2**62)}&end={2**62}"
    assert json.loads(request(address, widest)[1])["ids"]

    sockets = (line.split() for line in Path("/proc/net/tcp").read_text().splitlines())
    listening = [s[1] for s in sockets if s[1].endswith(f":{address.port:04X}") and s[3] == "0A"]
    assert listening == [f"0100007F:{address.port:04X}"]
    assert "cannot listen on it" in refusal("view", capture, "--port", address.port)


def test_a_finished_capture_is_read_again_only_if_a_file_has_changed(address, capture):
    def after(reading):
        return json.loads(request(address, f"{address.path}refresh?reading={reading}", "POST")[1])

    assert after(0) is None
    next(capture.rglob("*.events")).touch()
    assert after(0)["reading"] == 1 and after(1) is None
    assert after(0)["reading"] == 1  # For another tab.


def progress(capture, kept):
    files = look_at([capture])
    with contextlib.closing(read_inputs([capture], kept=kept)) as store:
        return progress_of(files, kept, store)


@pytest.mark.parametrize("hangs", [True, False])
def test_time_that_passes_is_new_only_while_kernels_hang(hangs, tmp_path):
    def after(samples):
        with CaptureWriter(path := tmp_path / "run.events") as capture:
            flags = CONSTANTS["flag_unfinished"] * hangs
            capture.add("Kernel", start_ns=10, end_ns=20, name=capture.text("kernel"), flags=flags)
            capture.add("HostSample", time_ns=100 + np.arange(samples), tid=100)
        return progress(path, kept)

    kept = KeptCaptures()
    assert after(1) == after(1)
    assert (after(1) != after(2)) == hangs


def test_a_range_or_a_process_that_ends_is_new_without_a_new_record(tmp_path):
    with Driven(tmp_path, GROWING, []) as program:
        capture, kept = program.recording().capture, KeptCaptures()
        program.do("push('open')", "start_child()")
        for command in ["pop()", "end_child(is_killed=True)"]:
            before = progress(capture, kept)
            assert progress(capture, kept) == before
            program.do(command)
            assert progress(capture, kept) != before


def test_the_viewer_follows_gpu_work_and_keeps_what_the_user_chose(browser, gpu, tmp_path):
    with (
        Driven(tmp_path, gpu.command, gpu.options) as program,
        viewing(program.recording().capture, tmp_path) as url,
        Visit(browser, url.geturl()) as visit,
    ):
        page, follow = visit.page, visit.page.get_by_label("Follow")
        calls = page.locator('#kernels tr.opens > td[data-title="Calls"]')

        def do_steps(count):
            """And waits until the collector has flushed their kernels."""
            total = program.do(f"steps {count}")
            wait_until(lambda: program.recording().value("SELECT count(*) FROM kernels") == total)

        expect(page.locator("h1")).to_contain_text("Still recording")
        do_steps(5)
        visit.press("Read again")
        expect(calls).to_have_text("5")
        visit.press("Read again")
        expect(page.locator("nav")).to_contain_text("Nothing is new.")
        visit.press("Calls", "#kernels")
        page.locator("#kernels tr.opens").click()
        visit.press("All GPU work")
        start, end = visit.window()
        dragged = start + (end - start) // 4, end - (end - start) // 4

        def grow():
            do_steps(7)
            follow.dispatch_event("click")
            expect(calls).to_have_text("12")

        visit.drag(" work", *dragged, meanwhile=grow)
        window = visit.window()
        assert window == pytest.approx(dragged, abs=(end - start) / 200, rel=0)
        page.get_by_placeholder("Filter by name").fill("add_")
        program.do("steps 3")
        program.finish()
        expect(page.locator("h1")).not_to_contain_text("Still recording")
        expect(calls).to_have_text("15")
        assert not follow.is_checked() and follow.is_hidden()
        page.keyboard.type("one")
        expect(page.get_by_placeholder("Filter by name")).to_have_value("add_one")
        expect(page.locator("#kernels th[aria-sort]").first).to_have_text("Calls")
        expect(page.locator("#kernels .details pre")).to_have_text(ADD_ONE)
        assert visit.window() == window and visit.strays == []


def test_the_first_screen_comes_before_the_analysis(browser, capture):
    with Server(0) as server:
        server.viewer = Viewer(
            lambda kept: read_inputs([capture], kept=kept), ReportOptions([capture])
        )
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        with Visit(browser, server.url) as visit:
            expect(visit.page.locator(".pending")).to_be_visible()
            visit.page.get_by_placeholder("Filter by name").fill("allreduce")
            assert visit.column("kernels", "Calls") == ["20"]
            server.viewer.complete()
            expect(visit.page.locator(".finding").first).to_contain_text(job.LOADING)
            assert visit.window() and visit.column("kernels", "Calls") == ["20"]
            expect(visit.page.locator(".pending")).to_be_hidden()
        server.shutdown()


@pytest.mark.soak
def test_a_window_opens_in_perfetto_and_downloads_through_a_tunnel(
    browser, address, capture, tmp_path
):
    with (
        tunnel(address.port) as port,
        Visit(browser, f"http://localhost:{port}{address.path}", service_workers="block") as visit,
    ):
        page, kernel_ns = visit.page, job.ORIGIN + 3 * job.STEP_NS + job.LOADING_NS + 101_000
        visit.zoom_to("Rank 0 GPU 0 7 work", kernel_ns, kernel_ns + job.KERNEL_NS)
        start, end = visit.window()
        with page.expect_download() as download:
            page.get_by_role("link", name="Download").click()
        download.value.save_as(tmp_path / "downloaded")
        assert visit.strays == []

        visit.context.add_init_script("localStorage.setItem('cookieAck', 'true')")
        with visit.context.expect_page() as opened:
            visit.press("Open in Perfetto")
        ui = opened.value
        ui.wait_for_selector(".pf-track")
        assert ui.url.startswith(PERFETTO) and re.search(r"job.wavetap: \d+ us from", ui.title())
        rows = ui.evaluate(
            """async () => {
                const result = await app.trace.engine.query("SELECT name, ts, dur FROM slice");
                const rows = [];
                for (const row = result.iter({}); row.valid(); row.next()) {
                    rows.push(["name", "ts", "dur"].map((key) => String(row.get(key))));
                }
                return rows;
            }"""
        )

    with package.open(capture) as trace:
        touching = (
            "SELECT name, start_ns, duration_ns FROM {} WHERE start_ns <= $2 AND end_ns >= $1"
        )
        both = " UNION ALL ".join(map(touching.format, ["kernels", "regions"]))
        expected = Counter(trace.sql(both, [start, end]).fetchall())
    assert {name for name, *_ in expected} >= {job.STEP, job.WORKING, job.KERNEL}
    assert Counter((name, int(ts), int(dur)) for name, ts, dur in rows) == expected
    slices, ranges = perfetto.ask(
        tmp_path / "downloaded",
        "SELECT name, ts, dur FROM slice",
        "SELECT DISTINCT string_value FROM args WHERE key = 'debug.range'",
    )
    assert Counter(slices) == expected and ranges == [(job.WORKING,)]
