"""A launch that HIP refuses has no kernel, and is no fault of the recording."""

import json
import struct
import tarfile

import pytest
from support.commands import FIXTURES, wavetap
from support.rocm_stand_in import stream

INVALID_CONFIGURATION = 9
LAUNCH_EXIT = ["HIP_RUNTIME_API", "hipLaunchKernel", "exit"]


def with_extra_call(position, status, name="hipLaunchKernel"):
    """The app's stream, with a call that starts no kernel after that one of its launches."""
    lines = stream("app")
    at = [n for n, words in enumerate(lines) if words[2:5] == LAUNCH_EXIT][position]
    record = lines[at][5]
    record = record[:32] + struct.pack("<Q", 90_000).hex() + record[48:]  # Its correlation id.
    head = ["callback", "0", "HIP_RUNTIME_API", name]
    payload = struct.pack("<Q96xi20x", 128, status).hex()
    entering = record[:96] + "01" + record[98:]
    extra = [[*head, "enter", entering, payload], [*head, "exit", record, payload]]
    return [*lines[: at + 1], *extra, *lines[at + 1 :]]


def verdict(trace):
    result = wavetap("check", trace, "--format", "json", status=None)
    row = json.loads(result.stdout)[0]
    assert result.returncode == (0 if row["ok"] else 1)
    return row


@pytest.mark.soak
def test_a_refused_launch_has_its_result_and_passes_the_check(rocm, tmp_path):
    recording = rocm.replay(with_extra_call(-1, INVALID_CONFIGURATION), ["app"])
    assert recording.rows(
        "SELECT r.name, a.name, value FROM arguments a JOIN regions r ON r.id = event_id"
    ) == [("hipLaunchKernel", "result", "9")]
    wavetap("convert", recording.capture, "-f", "rocpd", "json", "-d", tmp_path)
    for trace in [recording.capture, *tmp_path.iterdir()]:
        assert verdict(trace)["ok"], trace


def test_an_accepted_launch_without_a_kernel_still_fails(rocm):
    row = verdict(rocm.replay(with_extra_call(0, 0), ["app"]).capture)
    assert (row["ok"], row["missing_kernels"]) == (False, 1)


def test_what_is_no_status_is_no_result(rocm):
    recording = rocm.replay(with_extra_call(0, 7, "hipGetErrorString"), ["app"], "--api-trace")
    assert recording.counts("regions")["hipGetErrorString"] == 1
    assert recording.counts("arguments") == {}


@pytest.mark.parametrize(
    ("position", "lost_row", "is_ok"),
    [(0, None, True), (0, 3, False), (0, 6, False), (-1, None, False)],
    ids=["between kernels", "with a kernel lost", "with the last lost", "after the last kernel"],
)
@pytest.mark.soak_after(1)
def test_csv_files_have_only_the_dispatch_ids_to_go_by(position, lost_row, is_ok, rocm, tmp_path):
    recording = rocm.replay(with_extra_call(position, INVALID_CONFIGURATION), ["app"])
    wavetap("convert", recording.capture, "-f", "csv", "-d", tmp_path)
    path = tmp_path / "out_kernel_trace.csv"
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(line for at, line in enumerate(lines) if at != lost_row))
    row = verdict(tmp_path)
    assert row["ok"] == is_ok
    assert ("probably refused by HIP" if is_ok else "cannot show whether HIP refused") in str(row)


def test_rocprofv3s_json_has_the_result(tmp_path):
    with tarfile.open(FIXTURES / "rocm_emulated/app.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    path = tmp_path / "rocprofv3.json"
    document = json.loads(path.read_text())
    records = document["rocprofiler-sdk-tool"][0]["buffer_records"]
    last = max(records["kernel_dispatch"], key=lambda kernel: kernel["start_timestamp"])
    records["kernel_dispatch"].remove(last)
    path.write_text(json.dumps(document))
    assert not verdict(path)["ok"]

    dispatch = last["correlation_id"]["internal"]
    calls = {call["correlation_id"]["internal"]: call for call in records["hsa_api"]}
    launch = calls[dispatch]["correlation_id"]["ancestor"] if dispatch in calls else dispatch
    for call in records["hip_api"]:
        if call["correlation_id"]["internal"] == launch:
            call["retval"]["uint64_t_retval"] = INVALID_CONFIGURATION
    path.write_text(json.dumps(document))
    assert verdict(path)["ok"]
