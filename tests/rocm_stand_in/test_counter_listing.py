"""`avail`, `rocprofv3-avail` and -L, on the stand-in SDK's counters."""

import json

import pytest
from support.commands import wavetap
from support.rocm_counters import COUNTERS, counting_stream


@pytest.fixture(scope="module")
def ask(rocm, tmp_path_factory):
    """Runs wavetap on a machine whose ROCm is the stand-in, with two GPUs."""
    stream = tmp_path_factory.mktemp("counters") / "stream"
    stream.write_text("".join(" ".join(words) + "\n" for words in counting_stream()))
    variables = {"STAND_IN_STREAM": stream, "ROCM_PATH": rocm.root}
    return lambda line, status=0: wavetap(*line.split(), env=variables, status=status)


@pytest.mark.soak
def test_the_list_names_each_counter_once_for_gpus_that_are_alike(ask):
    lines = ask("avail --pmc").stdout.splitlines()
    assert lines[0] == f"AMD GPUs 0, 1 (gfx942): {len(COUNTERS)} counters"
    rows = [line.split(None, 2) for line in lines[3:]]
    assert rows == [
        [name, "derived" if terms else block, "Counts things."]
        for name, (block, _, terms) in COUNTERS.items()
    ]
    assert "\n".join(lines) in ask("record -L").stdout


def test_named_counters_are_described(ask, tmp_path):
    (extra := tmp_path / "extra.yaml").write_text(
        "rocprofiler-sdk: {counters: [{name: Hits, description: Mine, definitions: ["
        "{architectures: [gfx942], expression: TCC_HIT}]}]}"
    )
    rows = json.loads(ask(f"avail --device 1 -E {extra} --format json --pmc *hit*").stdout)
    shared = {"vendor": "AMD", "index": 1, "architecture": "gfx942"}
    assert [row["name"] for row in rows] == ["TCC_HIT", "HitRate", "TCC_HIT_sum", "Hits"]
    assert rows[0] == shared | {
        "name": "TCC_HIT",
        "block": "TCC",
        "dimensions": "DIMENSION_INSTANCE[0:2] DIMENSION_XCC[0:1]",
        "expression": None,
        "description": "Counts things. Really.",
    }
    assert (rows[3]["expression"], rows[3]["description"]) == ("TCC_HIT", "Mine")
    described = ask("avail --pmc HitRate").stdout
    assert f"HitRate\n  Counts things. Really.\n  Formula: {COUNTERS['HitRate'][0]}\n" in described


@pytest.mark.parametrize(
    ("counters", "passes", "verdict"),
    [
        (
            "HitRate TCC_HIT SQ_WAVES:device=1",
            ["0 HitRate TCC_HIT", "1 HitRate TCC_HIT SQ_WAVES"],
            "",
        ),
        ("--device 0 TCC_READ HitRate", ["0 TCC_READ", "0 HitRate"], "they need 2 passes"),
        ("TooBig:device=1", ["1 TooBig"], "TooBig needs more than one pass by itself"),
    ],
)
def test_pmc_check_shows_the_passes(ask, counters, passes, verdict):
    result = ask(f"avail --format json pmc-check {counters}", status=int(bool(verdict)))
    assert [f"{row['index']} {row['counters']}" for row in json.loads(result.stdout)] == passes
    assert result.stderr == f"wavetap: {verdict or 'they fit one pass'}\n"


@pytest.mark.parametrize(
    ("line", "status", "complaint"),
    [
        ("avail --pmc SQ_WAVE", 2, "gfx942 has no counter SQ_WAVE (did you mean SQ_WAVES?)"),
        ("avail pmc-check SQ_WAVES:device=2", 2, "there is no such GPU here"),
        ("avail pmc-check SQ_WAVES:device=x", 2, "is not a counter's name"),
        ("avail --device 0", 2, "--device needs --pmc or pmc-check"),
        ("rocprofv3-avail pmc-check TCC_READ HitRate", 1, "not collected on agent gfx942"),
        ("rocprofv3-avail pmc-check NOTHING", 1, "has no counter NOTHING"),
    ],
)
def test_refusals(ask, line, status, complaint):
    result = ask(line, status)
    assert result.stdout == "" and complaint in result.stderr


def test_rocprofv3_avail_keeps_its_tools_layout(ask):
    assert ask("rocprofv3-avail -d 1 info --pmc TCC_HIT --spm SQ_WAVES").stdout == (
        "GPU:1\nName:gfx942\n"
        "Counter_Name        :\tTCC_HIT\n"
        "Description         :\tCounts things. Really.\n"
        "Block               :\tTCC\n"
        "SPM                 :\tNot Supported\n"
        "Dimensions          :\tDIMENSION_INSTANCE[0:2] DIMENSION_XCC[0:1]\n"
        "GPU:1\nName:gfx942\n"
        "Counter_Name        :\tSQ_WAVES\n"
        "Description         :\tCounts things. Really.\n"
        "Block               :\tSQ\n"
        "SPM                 :\tSupported\n"
        "Dimensions          :\tDIMENSION_INSTANCE[0:1] DIMENSION_XCC[0:1]\n"
    )
    listed = ask("rocprofv3-avail -d 0 list --agent --pmc").stdout
    assert f"{'name':30}:\tgfx942\n" in listed and f"{'logical_node_type_id':30}:\t0\n" in listed
    assert listed.partition(f"{'pmc':30}:\n")[2].split() == list(COUNTERS)
    assert ask("rocprofv3-avail pmc-check SQ_WAVES:device=0,device=1 HitRate:device=1").stdout == (
        "Following input counters can be collected together on GPU:0\tSQ_WAVES\n"
        "Following input counters can be collected together on GPU:1\tSQ_WAVES\tHitRate\n"
    )
    assert ask("rocprofv3 -L").stdout.count("Counter_Name") == 2 * len(COUNTERS)
