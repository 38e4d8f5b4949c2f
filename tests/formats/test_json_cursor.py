"""The JSON cursor, judged by json.loads with its buffer ending at every possible place."""

import json
import random
import tracemalloc
from decimal import Decimal

import pytest
from support.generated_traces import NAMES

from wavetap import WavetapError
from wavetap.readers import json_cursor
from wavetap.readers.reader import Reading

SCALARS = [
    *NAMES[:-1],
    0,
    -12345678901234567890123,
    2**64 - 1,
    -1.5e-300,
    None,
    True,
    float("-inf"),
]


def opened(path, **options):
    return json_cursor.open_json(Reading(path, None, False, lambda amount: None), **options)


def generated(generator, depth=0):
    kind = generator.randrange(3) if depth else 1
    if kind == 0 or depth == 4:
        return generator.choice(SCALARS)
    items = [generated(generator, depth + 1) for _ in range(generator.randrange(not depth, 6))]
    return items if kind == 1 else dict(zip(generator.sample(NAMES[:-1], 6), items, strict=False))


def walked(stream, generator):
    way = generator.randrange(3)
    if stream.peek() == "{" and way:
        return {key: walked(stream, generator) for key in stream.members()}
    if stream.peek() == "[" and way == 1:
        return [walked(stream, generator) for _ in stream.elements()]
    return list(stream.values()) if stream.peek() == "[" and way else stream.value()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_any_walk_gives_the_document(encoding, tmp_path, monkeypatch):
    for seed in range(60):
        generator = random.Random(seed)
        monkeypatch.setattr(json_cursor, "_BLOCK_BYTES", seed + 1)
        document = generated(generator)
        whole = {"skipped": generated(generator), "kept": document, "last": generated(generator)}
        text = json.dumps(whole, indent=seed % 3 or None, ensure_ascii=seed % 2)
        (path := tmp_path / "in.json").write_text(text, encoding)
        with opened(path) as stream:
            found = [walked(stream, generator) for key in stream.members() if key == "kept"]
        assert found == [document], seed


def test_every_cut_is_called_truncated(tmp_path):
    text = '{"a": [1.5e+10, true, -Infinity, "\\ud83d\\ude80]}", {"b": null}], "c": "d"}'
    for length in range(len(text)):
        (path := tmp_path / "in.json").write_text(text[:length])
        with pytest.raises(WavetapError, match=r"in\.json: truncated"), opened(path) as stream:
            stream.skip()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"a": [1,\n  2,]}', "line 2, column 5: not valid JSON: expecting value"),
        ("[" + f"{0:100},\n" * 20_000 + " 1 2]", "line 20001, column 4: not valid JSON"),
        ("{'a': 1}", "line 1, column 2: not valid JSON"),
        ('{"a": 1, // one\n"b": 2}', "JSON has no comments"),
        ("[1] [2]", "more follows the end"),
        ("[" + "9" * 5000 + "]", "too many digits"),
        ("[" * 129 + "]" * 129, "limit of 128 levels"),
        ('{"a":' * 1_000_000, "limit of 128 levels"),
        ('["' + "x" * (18 << 20) + '"]', "limit of 16 MiB"),
    ],
    ids=range(9),
)
def test_refusals_name_the_place_and_the_cause(text, cause, tmp_path):
    (path := tmp_path / "in.json").write_text(text)
    with pytest.raises(WavetapError, match=cause), opened(path) as stream:
        stream.skip()


def test_mangled_text_is_judged_as_by_python(tmp_path):
    generator, path = random.Random(0), tmp_path / "in.json"
    text = r'[{"a": [1.5e+10, -0, true], "b\u00e9\n": {"c": NaN, "": "é\\"}}, -Infinity, 20.25]'
    for _ in range(600):
        at = generator.randrange(1, len(text))
        added = generator.choice(["", *'"\\,:[]{}-+.eu05 \n\0'])
        mangled = f"{text[:at]}{added}{text[at + generator.randrange(2) :]}"
        path.write_text(f"{mangled}{' ' * 20}")
        try:
            expected = repr(json.loads(path.read_text(), strict=False))
        except json.JSONDecodeError as error:
            is_cut = error.msg.startswith("Unterminated") or error.pos > len(mangled)
            place = f"line {error.lineno}, column {error.colno}: "
            with pytest.raises(WavetapError) as caught, opened(path) as stream:
                stream.value()
            assert ("truncated" if is_cut else place) in str(caught.value), mangled
        else:
            with opened(path) as stream:
                assert repr(stream.value()) == expected


def test_numbers_in_columns_are_exact(tmp_path):
    generator = random.Random(0)
    texts = ["0.0005", "0.0015", "-0.00250", "0.00250001", "1e-3", "2.5E2", str((1 << 61) // 1001)]
    for _ in range(2000):
        whole = generator.randrange(10 ** generator.randrange(16))
        decimals = "".join(generator.choices("0559", k=generator.randrange(7)))
        texts.append(f"{generator.choice(['', '-'])}{whole}.{decimals}".removesuffix("."))
    (path := tmp_path / "in.json").write_text(f"[{','.join(texts)}]{' ' * 20}")
    with opened(path, parse_float=Decimal) as stream:
        (batch,) = stream.batches()
    scaled = batch.thousandths(lambda number: round(number * 1000))
    assert scaled.tolist() == [round(Decimal(text) * 1000) for text in texts]
    assert batch.reals(float).tolist() == list(map(float, texts))


def test_keys_count_as_in_python_however_they_are_spelled(tmp_path):
    text = r'[{"a": 1, "b": 2, "a": 3}, {"\u0061": 9223372036854775807}, {"b": {"a": 4}}, 5]'
    (path := tmp_path / "in.json").write_text(text + " " * 20)
    with opened(path) as stream:
        (batch,) = stream.batches()
    assert batch.member("a").integers(int).tolist() == [3, 2**63 - 1, None, None]
    rows, keys, values = batch.entries()
    assert rows.tolist() == [0, 0, 1, 2] and keys.array(object).tolist() == ["a", "b", "a", "b"]
    assert values.coded().values == [3, 2, 2**63 - 1, {"a": 4}]


def test_what_is_not_text_is_spelled_out(tmp_path):
    (path := tmp_path / "in.json").write_bytes(b'["caf\xe9", {"\\ud800": "a\tb"}]')
    with opened(path) as stream:
        assert stream.value() == ["caf\\xe9", {"\\ud800": "a\tb"}]


def test_memory_does_not_grow_with_the_file(tmp_path, monkeypatch):
    monkeypatch.setattr(json_cursor, "_BLOCK_BYTES", 1 << 20)
    items = [{"name": "x" * 2000}] * 10_000
    (path := tmp_path / "in.json").write_text(json.dumps({"skipped": items, "kept": items}))
    tracemalloc.start()
    with opened(path) as stream:
        counts = [sum(1 for _ in stream.values()) for key in stream.members() if key == "kept"]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert counts == [10_000] and peak < path.stat().st_size / 4
