"""Files of jobs and of counter definitions, as people write them."""

import json
import random
import re

import pytest
import yaml
from support.commands import CORPUS, needs_corpus, refusal, wavetap
from support.plans import counters, plan, plans

from wavetap import WavetapError
from wavetap.options.plans import make_plans

INPUTS = sorted(path for path in (CORPUS / "inputs").rglob("*") if path.is_file())
TEXT = "# two passes\npmc : A, B[0],\n\n# pmc: C\nPMC:\tD  # last\n"
YAML = """\
jobs:
  - &first
    pmc: [A, "B[0]"]  # comment
    kernel-trace: yes
    kernel_exclude_regex:
    output_format: csv, perfetto
  - <<: *first
    pmc: D
"""
JSON = """{"jobs": [
  {"pmc": ["A", "B[0]"], "kernel_trace": true, "output_format": ["csv", "pftrace"]},
  {"pmc": ["D"], "kernel_trace": "ON", "output_format": ["CSV", "pftrace"], "output_file": null}
]}"""
DEFINITIONS = """\
rocprofiler-sdk:
  counters-schema-version: 1
  counters:
    - name: TWICE
      description: Twice the waves
      definitions:
        - {architectures: [gfx942, gfx950], expression: SQ_WAVES*2}
        - {architectures: [gfx90a], block: SQ, event: 0x10}
"""


@pytest.fixture
def saved(tmp_path):
    def save(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return save


@pytest.mark.parametrize(("name", "text"), [("a.txt", TEXT), ("a.yml", YAML), ("a.json", JSON)])
def test_encodings_line_ends_and_names(name, text, saved):
    clean = plans("-i", saved(name, text))
    prefix = "pmc" if name == "a.txt" else "pass"
    assert counters(clean) == [(f"{prefix}_1", [["A", "B[0]"]]), (f"{prefix}_2", [["D"]])]
    for content in [
        text.replace("\n", "\r\n").encode("utf-8-sig"),
        text.replace("\n", "\r").encode("utf-16"),
        text.replace(": ", ":\xa0"),
    ]:
        assert plans("-i", saved(name.upper(), content)) == clean
    assert plans("-i", "/dev/stdin", input=text) == clean


def test_yaml_and_json_agree(saved):
    resolved = plans("-i", saved("a.yaml", YAML))
    assert resolved == plans("-i", saved("a.json", JSON))
    assert {(*p["domains"], *p["output"]["formats"]) for p in resolved} == {
        ("kernel", "csv", "pftrace")
    }


def test_values_are_what_was_typed_and_not_yamls_reading(saved):
    job = """jobs:
    - {output_file: no, output_directory: 010, collection_period: 10:5:1, att: on, preload: a.so,
       collection_period_unit: msec, hsa_finalize_trace: True, minimum-output-data: 3,
       kernel_iteration_range: [1, [5-8]], att_buffer_size: 0x100, profile_mpi_ranks: [0, 2-3]}"""
    options = """-o no -d 010 -P 10:5:1 --att --preload a.so --collection-period-unit msec
        --hsa-finalizer-trace --minimum-output-data 3 --kernel-iteration-range 1 5-8
        --att-buffer-size 256 --profile-mpi-ranks 0,2-3"""
    assert plan("-i", saved("a.yaml", job)) == plan(*options.split())


def test_passes_of_the_file_and_the_command_line(saved):
    def resolved(jobs, *options):
        return counters(plans("-i", saved("a.json", json.dumps({"jobs": jobs})), *options))

    assert resolved([{"kernel_trace": True}]) == [(".", None)]
    assert resolved([{"kernel_trace": True}], "--pmc", "A") == [("pass_1", [["A"]])]
    assert resolved([{"pmc_groups": [["A", "B"], ["C"]]}]) == [(".", [["A", "B"], ["C"]])]
    assert resolved([{"pmc": ["A"]}, {"hip_trace": True}], "--pmc", "B", "-d", "d") == [
        ("d/pass_1", [["B"]]),
        ("d/pass_2", [["A"]]),
        ("d/pass_3", None),
    ]
    file = saved("b.yaml", "jobs: [{output_file: a, pmc_groups: [[A]]}]")
    assert plan("-i", file, "-o", "a") == plan("-i", file)
    assert "conflicts with --output-file b" in refusal("rocprofv3", "-i", file, "-o", "b")
    assert "--pmc cannot be used with pmc_groups" in refusal("rocprofv3", "-i", file, "--pmc", "B")


def test_rocprofs_older_lines(saved):
    file = saved("a.txt", "range: 2 : 4\npmc: A\ngpu: 0 1\nkernel: mat.mult, add\npmc: B")
    assert [p["kernels"] for p in plans("-i", file, command="record")] == [
        {"include": r"mat\.mult|add", "dispatches": [2, 4], "gpus": [0, 1]}
    ] * 2
    result = wavetap("rocprofv3", "--echo", "-i", file)
    assert "kernels" not in result.stdout and "are ignored, as by rocprofv3" in result.stderr


@pytest.mark.parametrize(
    ("name", "text", "warning"),
    [
        (
            "a.yaml",
            "jobs: [{kernal_trace: true}]",
            "job 1: unknown key 'kernal_trace'.*'kernel_trace'",
        ),
        ("a.json", '{"jobs": [{"pmcs": ["A"]}]}', "unknown key 'pmcs'.*nearest is 'pmc'"),
        ("a.yaml", "stats: true\njobs: [{pmc: A}]", "'stats' is ignored outside a job"),
        ("a.txt", "pmc: A\npcm: B", "line 2: unknown key 'pcm'.*nearest is 'pmc'"),
        ("a.txt", "pmc: A\n  B C", "line 2 is ignored: 'B C'"),
    ],
)
def test_what_is_ignored_gets_a_warning(name, text, warning, saved):
    assert re.search(warning, wavetap("record", "--echo", "-i", saved(name, text)).stderr)


@pytest.mark.parametrize(
    ("option", "name", "text", "cause"),
    [
        ("-i", "a.txt", "", "empty"),
        ("-i", "a.txt", "# pmc: A", "no jobs"),
        ("-i", "a.txt", "pmc: A pmc: B", "line 1: 'pmc:' is not a counter's name"),
        ("-i", "a.txt", "pmc: A\nrange: 4:2", "line 2: range:"),
        ("-i", "a.txt", b"\x7fELF\x02\x01\x00\x00", "not a text file"),
        ("-i", "a.json", '{"jobs": [\n{"pmc": [A]}]}', "line 2, column 10: not valid JSON"),
        ("-i", "a.txt", "pmc: A # café".encode("cp1252"), "not UTF-8 text; save it as that"),
        ("-i", "a.json", '{"jobs": [ // one\n]}', "at '// one\\n]}'; JSON has no comments"),
        ("-i", "a.json", '{"jobs": [{"pmc": "A"},]}', "last commas"),
        ("-i", "a.yaml", "```\njobs: []\n```", "line 1: not valid YAML: found character '`'"),
        ("-i", "a.yaml", "jobs: [{~: A}]", "a key must be a name"),
        ("-i", "a.json", "[" * 10**5, "nested too deeply"),
        ("-i", "a.json", '[{"pmc": ["A"]}]', "top-level key 'jobs'"),
        ("-i", "a.json", '{"jobs": [{"output_file": "a\\u0000"}]}', "no character"),
        ("-i", "a.yaml", "jobs:\n\t- pmc: A", "line 2: not valid YAML: indent with spaces"),
        ("-i", "a.yaml", "jobs:\n- pmc: A\n  pmc: B", "'pmc' is given twice"),
        ("-i", "a.yaml", "jobs: [A]", "job 1 must be a map"),
        ("-i", "a.yaml", "jobs: &a [*a]", "nested too deeply"),
        ("-i", "a.yaml", "jobs: [{stats: perhaps}]", "job 1: stats 'perhaps' is not true or false"),
        ("-i", "a.yaml", "jobs: [{output_file: [a, b]}]", "takes one value"),
        ("-i", "a.yaml", "jobs: [{pmc: A}]\njob_replay_mode: kernel", "job_replay_mode is from"),
        ("-i", "a.yaml", DEFINITIONS, "give it to -E"),
        ("-E", "a.yaml", DEFINITIONS.replace("TWICE", "A B"), "'A B' is not a counter's name"),
        ("-E", "a.yaml", YAML, "no counter definitions"),
        ("-E", "a.yaml", DEFINITIONS.replace("version: 1", "version: 2"), "only 1 is known"),
        ("-E", "a.yaml", DEFINITIONS.replace(", event: 0x10", ""), "(TWICE): a definition needs"),
        ("-E", "a.yaml", DEFINITIONS.replace("gfx90a", "gfx950"), "defined twice for gfx950"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files(option, name, text, cause, saved):
    line = refusal("record", "--echo", option, file := saved(name, text))
    assert str(file) in line and cause in line


def test_counter_definitions(saved):
    shared = {"name": "TWICE", "description": "Twice the waves"}
    expected = [
        shared | {"architectures": ["gfx942", "gfx950"], "expression": "SQ_WAVES*2"},
        shared | {"architectures": ["gfx90a"], "block": "SQ", "event": 16},
    ]
    assert plan("-E", saved("a.yaml", DEFINITIONS))["counter_definitions"] == expected
    from_variable = plan(env={"ROCPROF_EXTRA_COUNTERS_CONTENTS": DEFINITIONS})
    assert from_variable["counter_definitions"] == expected


@pytest.mark.parametrize("seed", range(4))
def test_a_damaged_file_gives_plans_or_one_error(seed, saved):
    chance = random.Random(seed)
    key, name, text = [
        ("input", "a.txt", TEXT + "range: 1:2\ngpu: 0\nkernel: k"),
        ("input", "a.yaml", YAML),
        ("input", "a.json", JSON),
        ("extra_counters", "a.yaml", DEFINITIONS),
    ][seed]
    outcomes = set()
    for _ in range(300):
        at = chance.randrange(len(text))
        damaged = (
            text[:at] + chance.choice(":-[]{},\"'\n\t&*!?~ 0é") + text[at + chance.randrange(9) :]
        )
        try:
            outcomes.add(bool(make_plans({key: str(saved(name, damaged))}, [], {}, False, len)))
        except WavetapError as error:
            outcomes.add("refused" if name in str(error) else str(error))
    assert outcomes == {True, "refused"}


@needs_corpus
@pytest.mark.parametrize("path", INPUTS, ids=lambda path: f"{path.parent.name}/{path.name}")
@pytest.mark.soak_after(8)
def test_published_files(path):
    text = path.read_text()
    if path.suffix == ".txt":
        lines = [line.split(":")[1] for line in text.splitlines() if line.startswith("pmc")]
        jobs = [{"pmc": line.replace(",", " ").split()} for line in lines]
    elif "jobs" not in (document := yaml.safe_load(text)):
        ours = plan("-E", path)["counter_definitions"]
        assert [(d["name"], d["architectures"], d["expression"]) for d in ours] == [
            (counter["name"], definition["architectures"], definition["expression"])
            for counter in document["rocprofiler-sdk"]["counters"]
            for definition in counter["definitions"]
        ]
        return
    else:
        jobs = document["jobs"]
    result = wavetap("rocprofv3", "--echo", "-i", path, "--", "./app")
    assert [line for line in result.stderr.splitlines() if "range: and kernel:" not in line] == []
    resolved = yaml.safe_load_all(result.stdout)
    for number, (job, ours) in enumerate(zip(jobs, resolved, strict=True), 1):
        output = ours["output"]
        formats = [name.replace("perfetto", "pftrace") for name in job.get("output_format", [])]
        assert output["formats"] == (formats or ["rocpd"]) + ["att"] * ("thread_trace" in ours)
        assert output["name"] == job.get("output_file", "%hostname%/%pid%")
        assert output.get("stats") == job.get("stats")
        assert ours.get("domains") == (["kernel"] if job.get("kernel_trace") else None)
        assert ours.get("kernels", {}).get("include") == job.get("kernel_include_regex")
        if "pmc" in job:
            folder = f"{'pmc' if path.suffix == '.txt' else 'pass'}_{number}"
            assert counters([ours]) == [(folder, [list(dict.fromkeys(job["pmc"]))])]
            continue
        traced = ours["thread_trace"]
        assert output["directory"] == job["output_directory"]
        assert ours["kernels"]["iterations"] == [[1, 1]]
        for key in ("shader_engine_mask", "simd_select", "buffer_size"):
            assert traced[key] == int(job[f"att_{key}"], 16)
        assert [f"{name}:{mask:#x}" for name, mask in traced.get("perfcounters", [])] == job.get(
            "att_perfcounters", ""
        ).split()
