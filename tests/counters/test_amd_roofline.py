"""Read bytes on the GPUs whose FETCH_SIZE was wrong in some SDKs, and MI350's precisions."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest
from capture_writer import CaptureWriter
from support.commands import CORPUS, needs_corpus, wavetap

from wavetap.analysis.hardware.rates import kernel_rates
from wavetap.readers import read_inputs
from wavetap.report.hardware import rooflines
from wavetap.schema.capture import CONSTANTS
from wavetap.schema.metrics import formula_from

OLD_MI350 = "(TCC_BUBBLE_sum*128+(TCC_EA0_RDREQ_sum-TCC_BUBBLE_sum)*64)/1024"
NEW_MI350 = "(TCC_EA0_RDREQ_128B_sum*128+TCC_EA0_RDREQ_64B_sum*64)/1024"
SIZES = {"FETCH_SIZE": 1000, "WRITE_SIZE": 500}


def capture(folder, architecture, values, sdk="1.1.0", formula=None):
    """One kernel of a millisecond."""
    device = {"architecture": architecture, "compute_units": 256, "max_engine_clk_fcompute": 2400}
    facts = [("device", *fact) for fact in device.items()] + [("runtime", "rocprofiler-sdk", sdk)]
    facts += [("counter_formula", "FETCH_SIZE", formula)] * bool(formula)
    with CaptureWriter(folder / "run.wavetap/a/1.events", 1) as writer:
        text = writer.text
        for subject, key, value in facts:
            kind, value = ("text", text(value)) if isinstance(value, str) else ("signed", value)
            fact = {"subject": text(subject), "key": text(key), "type": CONSTANTS[f"value_{kind}"]}
            writer.add("Property", **fact, owner=0, value=value)
        ids = {"dispatch_id": 1, "correlation_id": 1}
        writer.add("Kernel", name=text("k"), tid=1, start_ns=10**6, end_ns=2 * 10**6, **ids)
        for name, value in values.items():
            writer.add("CounterValue", name=text(name), value=value, **ids)
    return folder / "run.wavetap"


def rates_of(*inputs):
    with closing(read_inputs(inputs)) as store:
        return list(kernel_rates(store))


@pytest.mark.parametrize(
    ("architecture", "sdk", "formula", "is_right"),
    [
        ("gfx942", "1.1.0", OLD_MI350, True),
        ("gfx950", "1.1.0", OLD_MI350, False),
        ("gfx950", "1.3.2", OLD_MI350, False),
        ("gfx950", "1.1.0", NEW_MI350, True),
        ("gfx950", "1.1.0", None, False),
        ("gfx950", "1.2.0", None, True),
        ("gfx1201", "1.3.2", None, False),
        ("gfx1201", "1.3.2", "GL2C_EA_RDREQ_128B_sum/8", False),
        ("gfx1201", "1.3.2", "GL2C_EA_RDREQ_256B_sum/4", True),
    ],
)
def test_fetch_size_counts_only_if_its_formula_is_right(
    tmp_path, architecture, sdk, formula, is_right
):
    (rates,) = rates_of(capture(tmp_path, architecture, SIZES, sdk, formula))
    figures = rates.read_bytes, rates.written_bytes, rates.bytes_per_second
    assert figures == ((1024_000, 512_000, 1536e6) if is_right else (None, 512_000, None))
    assert [architecture in caveat for caveat in rates.caveats] == [True] * (not is_right)


def test_the_reason_is_shown_and_the_formula_survives_exports(tmp_path):
    wrong = capture(tmp_path / "old", "gfx950", SIZES, formula=OLD_MI350)
    assert wavetap("counters", wrong).stderr.count("counts 128-byte reads as 64") == 1
    right = capture(tmp_path / "new", "gfx950", SIZES, formula=NEW_MI350)
    wavetap("convert", right, "-f", "json", "rocpd", "csv", "-d", tmp_path)
    for name, read_bytes in [("*.json", 1024_000), ("*.db", 1024_000), ("*.csv", None)]:
        assert rates_of(*tmp_path.glob(name))[0].read_bytes == read_bytes


@pytest.mark.parametrize(
    ("architecture", "requests", "read_bytes"),
    [
        ("gfx950", {"_32B": 1, "_64B": 10, "_128B": 100}, 32 + 640 + 12800),
        ("gfx1201", {"_32B": 1, "_64B": 10, "_128B": 100, "_256B": 1000}, 269_472),
        ("gfx1201", {"_32B": 1, "_64B": 10, "_128B": 100, "": 1111}, 269_472),
        ("gfx1201", {"_32B": 100, "_64B": 0, "_128B": 0, "": 1}, None),
    ],
)
def test_raw_counters_give_the_bytes_and_are_what_a_preset_takes(
    tmp_path, architecture, requests, read_bytes
):
    stem = "TCC_EA0_RDREQ" if architecture == "gfx950" else "GL2C_EA_RDREQ"
    raw = {f"{stem}{size}_sum": count for size, count in requests.items()}
    assert formula_from("read_bytes", raw | SIZES).keys() == raw.keys()
    assert rates_of(capture(tmp_path, architecture, raw | SIZES))[0].read_bytes == read_bytes


@needs_corpus
def test_a_published_radeon_run_reads_its_256_mib():
    run = CORPUS / "rocprofv3-csv/gfx1201-counters/gl2c_714_profstd"
    assert max(row.read_bytes for row in rates_of(run)) == pytest.approx(256 << 20, rel=1e-5)
    rows = json.loads(wavetap("counters", run / "derived", "--rates", "--format=json").stdout)
    assert {(row["read_bytes"], "256-byte" in row["caveats"]) for row in rows} == {(None, True)}


@needs_corpus
@pytest.mark.parametrize("formula", [OLD_MI350, NEW_MI350])
def test_rocprofv3s_own_files_are_judged_by_their_formula(tmp_path, formula):
    source = CORPUS / "same-run/emulated-mi300x-counters"
    text = (source / "run_results.json").read_text()
    document = json.loads(text.replace("gfx942", "gfx950").replace("GRBM_COUNT", "FETCH_SIZE"))
    document["rocprofiler-sdk-tool"][0]["counters"][0]["expression"] = formula
    (tmp_path / "run.json").write_text(json.dumps(document))
    shutil.copyfile(source / "run_results.db", tmp_path / "run.db")
    with closing(sqlite3.connect(tmp_path / "run.db")) as database, database:
        query = "SELECT substr(name, 15) FROM sqlite_master WHERE name GLOB 'rocpd_info_pmc_*'"
        (suffix,) = database.execute(query).fetchone()
        database.execute(f"UPDATE rocpd_info_agent{suffix} SET name = 'gfx950' WHERE type = 'GPU'")
        renaming = "SET name = 'FETCH_SIZE', expression = ? WHERE name = 'GRBM_COUNT'"
        database.execute(f"UPDATE rocpd_info_pmc{suffix} {renaming}", [formula])
    for name in ("run.json", "run.db"):
        found = {row.read_bytes for row in rates_of(tmp_path / name)}
        assert found == {0 if formula == NEW_MI350 else None}


def test_mi350s_narrow_precisions_are_counted_against_their_peak(tmp_path):
    values = {"SQ_INSTS_VALU_MFMA_MOPS_F6F4": 1e10, "SQ_INSTS_VALU_MFMA_MOPS_XF32": 0}
    with closing(read_inputs([capture(tmp_path / "a", "gfx950", values)])) as store:
        (roofline,) = rooflines(store)
    (rates,) = roofline["kernels"]
    assert rates["flops"] == 5.12e12
    assert rates["peak_flops_per_second"] == pytest.approx(10.07e15, rel=1e-3)  # MI355X's.
    assert "not counted: FP64, FP32" in rates["caveats"][0]
    (rates,) = rates_of(capture(tmp_path / "b", "gfx950", dict.fromkeys(values, 1)))
    assert (rates.flops, rates.flops_percent) == (1024, None)
