"""Credentials reach no capture, no table and no export. test_record.py has the command lines."""

import gzip
import json
import random
import re
import sqlite3
import sys
from contextlib import closing

import pytest
from support.commands import CORPUS, REPOSITORY, needs_corpus, record, wavetap
from support.imported import edited_database
from support.rocpd import TRACED, edited

import wavetap as package
from wavetap.common.native import masked_command
from wavetap.schema.environment import KEPT_VARIABLES
from wavetap.writers import FORMATS

SECRET = "S3CR3T"
VARIABLES = {
    "OPENAI_API_KEY": SECRET,
    "HARMLESS_LOOKING": SECRET,
    "SLURM_JOB_ID": f"7?token={SECRET}",
    "HIP_VISIBLE_DEVICES": "0,1",
}
KEPT = [("HIP_VISIBLE_DEVICES", "0,1"), ("SLURM_JOB_ID", "7?token=***")]
MASKED = (
    "train.py --api-key *** -u *** DB_PASSWORD_2=*** --steps 5 --pat *** "
    "https://store.example/data?sv=***&sig=*** https://hooks.example/***"
)
COMMAND = MASKED.replace("-u ***", "-u bob:***").replace("***", SECRET)


def assert_clean(trace_path, directory, kept=KEPT):
    with package.open(trace_path) as trace:
        tables = [name for (name,) in trace.sql("SHOW TABLES").fetchall()]
        assert SECRET not in str([trace.sql(f"FROM {name}").fetchall() for name in tables])
        assert SECRET not in str(trace.sql("FROM raw.texts").fetchall())  # All that writers have.
        assert any(MASKED in c for (c,) in trace.sql("SELECT command FROM processes").fetchall())
        variables = """SELECT name, value FROM properties WHERE subject = 'environment'
            AND name IN ('HIP_VISIBLE_DEVICES', 'SLURM_JOB_ID') ORDER BY name"""
        assert trace.sql(variables).fetchall() == kept
    wavetap("convert", trace_path, "-d", directory, "-f", *FORMATS)
    assert_absent_from(directory)


def assert_absent_from(directory):
    files = [path for path in directory.rglob("*") if path.is_file()]
    assert files and [path for path in files if SECRET.encode() in path.read_bytes()] == []


def test_a_capture(tmp_path):
    command = [sys.executable, "-c", "import wavetap; wavetap.mark('here')", *COMMAND.split()]
    assert_clean(record(tmp_path, *command, env=VARIABLES).capture, tmp_path)
    assert_clean(tmp_path / "out_results.db", tmp_path / "again")


def test_what_an_earlier_version_stored_unmasked_is_not_passed_on(tmp_path):
    program = [sys.executable, "-c", "import wavetap; wavetap.mark('here')", "--pit", SECRET]
    capture = record(tmp_path, *program, env={"SLURM_JOB_ID": f"tiken={SECRET}"}).capture
    (events,) = capture.rglob("*.events")
    events.write_bytes(events.read_bytes().replace(b"--pit", b"--pat").replace(b"tiken", b"token"))
    assert events.read_bytes().count(SECRET.encode()) == 2
    wavetap("convert", capture, "-d", tmp_path / "out", "-f", *FORMATS)
    wavetap("report", capture, "-o", tmp_path / "out/report.html")
    assert_absent_from(tmp_path / "out")
    for trace in (capture, tmp_path / "out"):
        sql = "SELECT command FROM processes UNION ALL SELECT value FROM properties"
        shown = wavetap("query", trace, "--sql", sql).stdout
        assert "--pat ***" in shown and "token=***" in shown and SECRET not in shown


def test_a_rocpd_database_and_its_merge(tmp_path):
    marks = record(tmp_path, sys.executable, "-c", "import wavetap; wavetap.mark('here')")
    wavetap("convert", marks.capture, "-d", tmp_path, "-f", "rocpd")
    with closing(sqlite3.connect(leaky := tmp_path / "out_results.db")) as database, database:
        ((table,),) = database.execute(
            "SELECT name FROM sqlite_master WHERE type = 'table' AND name LIKE '%info_process%'"
        )
        values = COMMAND, json.dumps(VARIABLES), json.dumps({"env": VARIABLES, "token": SECRET})
        database.execute(f'UPDATE "{table}" SET command = ?, environment = ?, extdata = ?', values)
    assert_clean(leaky, tmp_path / "exports")
    wavetap("rocpd", "merge", "-i", leaky, "-d", tmp_path / "merged")
    assert_absent_from(tmp_path / "merged")
    sql = f"SELECT * FROM rocpd_info_process UNION ALL SELECT * FROM {table}"
    asked = wavetap("rocpd", "query", "-i", leaky, "--query", sql)
    assert asked.stdout.count("train.py") == 2 and SECRET not in asked.stdout


@needs_corpus
@pytest.mark.parametrize("way", ["gzipped", "plain"])
def test_a_package(way, tmp_path):
    variables = json.dumps({**VARIABLES, "HARMLESS_LOOKING": "plain", "HF_TOKEN": SECRET * 5000})
    change = f"UPDATE rocpd_info_process@ SET command = '{COMMAND}', environment = '{variables}'"
    leaky = edited(TRACED, tmp_path, change)
    if way == "gzipped":
        leaky.write_bytes(gzip.compress(leaky.read_bytes()))
    before, options = leaky.read_bytes(), [] if way == "plain" else ["--copy"]
    told = wavetap("rocpd", "package", "-i", leaky, "-c", *options, "-d", tmp_path / "p").stderr
    assert "packaged without its credentials" in told
    content = (tmp_path / "p.rpdb" / leaky.name).read_bytes()
    content = gzip.decompress(content) if way == "gzipped" else content
    assert SECRET.encode() not in content and MASKED.encode() in content
    assert b"HARMLESS_LOOKING" not in content and leaky.read_bytes() == before


@needs_corpus
def test_an_nsight_export(tmp_path):
    variables = ";".join(map("=".join, VARIABLES.items()))
    script = f"""
        UPDATE TARGET_INFO_SYSTEM_ENV SET name = 'DeviceEnvironment', value = '{variables}'
            WHERE rowid = (SELECT max(rowid) FROM TARGET_INFO_SYSTEM_ENV);
        INSERT INTO META_DATA_CAPTURE VALUES ('PROCESS_0:ARGUMENT_9', '{COMMAND}')"""
    source = CORPUS / "nsys/flameox-2025.5/nsight-2025.5.2.sqlite"
    assert_clean(edited_database(source, tmp_path / "in.sqlite", script), tmp_path / "exports")


@needs_corpus
def test_rocprofv3s_json(tmp_path):
    trace = json.loads((CORPUS / "rocprofv3-json/xio-wqe/wqe_results.json").read_text())
    metadata = trace["rocprofiler-sdk-tool"][0]["metadata"]
    metadata |= {"command": COMMAND.split(), "environment": VARIABLES}
    (path := tmp_path / "in_results.json").write_text(json.dumps(trace))
    assert_clean(path, tmp_path / "exports", kept=[])


def test_a_pytorch_trace(tmp_path):
    place = {"pid": 9, "tid": 9, "ts": 1}
    events = [
        {"ph": "M", "name": "process_name", **place, "args": {"name": COMMAND}},
        {"ph": "X", "cat": "cpu_op", "name": "aten::add", **place, "dur": 1},
    ]
    trace = {"schemaVersion": 1, "environment": VARIABLES, "traceEvents": events}
    (path := tmp_path / "in.json").write_text(json.dumps(trace))
    assert_clean(path, tmp_path / "exports", kept=[])


@pytest.mark.parametrize(
    ("line", "masked"),
    [
        (f"wandb login {SECRET} && run", "wandb login *** && run"),
        (f"env OPENAI_API_KEY_PROD={SECRET} run", "env OPENAI_API_KEY_PROD=*** run"),
        (f"--aws-access-key-id {SECRET} a", "--aws-access-key-id *** a"),
        (f"--with gsk_{SECRET}0123456789abcdef", "--with ***"),
        ("python -u train.py --max-tokens 5 /data/secrets/a:b wandb_project_2024_llama", None),
        (
            "--pat X --github-pat=X GH_PAT=X azurePat=X",
            "--pat *** --github-pat=*** GH_PAT=*** azurePat=***",
        ),
        ("--jwt X --sig X --slack-webhook-url X", "--jwt *** --sig *** --slack-webhook-url ***"),
        ("--path a --patience 3 --pattern b --compat c --sigma 2 -v /home/pat:/mnt", None),
        ("--in=https://h/f?sv=X&sig=X%3D&e=", "--in=https://h/f?sv=***&sig=***&e="),
        ("curl 'h.example/f?code=X&b=X' -O", "curl 'h.example/f?code=***&b=***' -O"),
        ('{"a":"s3://b/k?v=X","b":1}', '{"a":"s3://b/k?v=***","b":1}'),
        ("https://h/f?X https://h/#id=X", "https://h/f?*** https://h/#id=***"),
        ("https://h/?next=https://g/X&b=X", "https://h/?next=***&b=***"),
        ("https://h:1/?to=X@X&b=X pg://u:X?X@h/db", "https://***&b=*** pg://***@h/db"),
        ("https://hooks.slack.com/services/X/X/X", "https://hooks.slack.com/***"),
        ("https://discord.com/api/webhooks/1/X", "https://discord.com/api/webhooks/***"),
        ("https://api.telegram.org/bot1:X/send", "https://api.telegram.org/***"),
        ("https://h/in/a1B2c3D4e5F6g7H8i9J0k/x", "https://h/in/***/x"),
        ("https://h/meta/Meta-Llama-3-8B-Instruct#usage s3://b/hooks/a.py ./hooks/a.py", None),
        ("--match a(?=b)c? file?.txt a=1&b=2", None),
    ],
)
def test_a_command_is_masked_alike_as_one_text_and_as_words(line, masked):
    assert masked_command([line]) == masked_command(line.split()) == (masked or line)
    assert masked_command([masked or line]) == (masked or line)


def test_no_value_of_a_query_is_kept():
    chance = random.Random(2)

    def text(alphabet):
        return "".join(chance.choices(alphabet, k=chance.randrange(1, 6)))

    for _ in range(3000):
        values = (f"{text('abK_')}={text('a1%/:@?#=+,;')}{SECRET}" for _ in range(3))
        start = chance.choice(["https://h", "--url=az://u:p@h", "h.example", "http://h:80"])
        url = f"{start}/{text('ab/.')}?{'&'.join(values)}"
        assert SECRET not in masked_command([url]), url


def test_the_documented_variables_are_those_kept():
    section = (REPOSITORY / "docs/privacy.md").read_text().split("## ")[1]
    assert sorted(re.findall(r"`([A-Z][A-Z0-9_]+)`", section)) == sorted(KEPT_VARIABLES)
