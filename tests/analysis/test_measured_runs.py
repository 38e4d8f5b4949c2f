"""Where the profiler runs kernels one at a time, the gaps are its own."""

import pytest
from support.analyses import analysis_of, table_rows
from support.commands import CORPUS, needs_corpus, wavetap
from support.cuda_runs import saved_run


@pytest.mark.parametrize("name", ["pmc_mixture", "pc_slow_line"])
@pytest.mark.soak_after(1)
def test_the_host_is_not_blamed(name, tmp_path):
    capture = saved_run(name, tmp_path).capture
    (idle,), (breakdown,) = table_rows(capture, "idle"), table_rows(capture, "breakdown")
    assert (idle["cause"], idle["idle_ns"]) == ("measuring", breakdown["idle_ns"])
    assert table_rows(capture, "latency") == []
    assert wavetap("analyze", capture).stdout.startswith("No findings about time: the profiler")


def test_streaming_counters_holds_nothing_up_on_nvidia(tmp_path):
    (own,) = analysis_of(saved_run("spm_bursts", tmp_path).capture).processes
    assert "measuring" not in {row.cause for row in own.devices[0].idle}


@needs_corpus
def test_nor_is_it_blamed_in_rocprofv3s_files():
    assert {
        row["cause"] for row in table_rows(CORPUS / "rocprofv3-csv/mi355-lds-counters", "idle")
    } == {"measuring"}
