"""Operations against PyTorch's own counter, and shapes that make no sense."""

import random

import pytest
import torch
from support.analyses import analysis_of
from support.pytorch_traces import START, event, written
from torch.utils import flop_counter

from wavetap.analysis.work.account import account, matrix_rate
from wavetap.analysis.work.formulas import work_of

H200 = {"id": 0, "name": "NVIDIA H200", "numSms": 132, "computeMajor": 9, "computeMinor": 0}


def spelled(*arguments):
    def word(value):
        if isinstance(value, torch.Tensor):
            return f"f32[{','.join(map(str, value.shape))}]"
        if isinstance(value, list):
            return f"({','.join(str(int(each)) for each in value)})"
        return "_" if value is None else str(value).lower()

    return ", ".join(map(word, arguments))


def counted(function, *arguments):
    with flop_counter.FlopCounterMode(display=False) as counter:
        result = function(*arguments)
    return counter.get_total_flops(), result


def empty(*sizes):
    return torch.empty(sizes, device="meta")


@pytest.mark.parametrize("seed", range(8))
def test_products_and_convolutions_count_as_pytorch_does(seed):
    pick = random.Random(seed).randint
    b, m, k, n = (pick(1, 40) for _ in range(4))
    for name, arguments in {
        "mm": (empty(m, k), empty(k, n)),
        "addmm": (empty(n), empty(m, k), empty(k, n)),
        "bmm": (empty(b, m, k), empty(b, k, n)),
        "baddbmm": (empty(b, m, n), empty(b, m, k), empty(b, k, n)),
    }.items():
        flops, result = counted(getattr(torch, name), *arguments)
        moved = 4 * sum(each.numel() for each in (*arguments, result))
        assert work_of(f"aten::{name}", spelled(*arguments))[:2] == (flops, moved)

    axes, is_transposed = pick(1, 3), seed % 2 == 1
    stride, padding, dilation = ([pick(low, 2) for _ in range(axes)] for low in (1, 0, 1))
    given = empty(b, k, *(pick(9, 20) for _ in range(axes)))
    weight = empty(*((k, n) if is_transposed else (n, k)), *(pick(1, 3) for _ in range(axes)))
    rest = stride, padding, dilation, is_transposed, [0] * axes, 1
    flops, result = counted(torch.convolution, given, weight, None, *rest)
    name = "aten::cudnn_convolution" + "_transpose" * is_transposed
    assert work_of(name, spelled(given, weight, padding, stride, dilation)).flops == flops
    backward = result, given, weight, None, *rest, [seed > 3, True, False]
    flops, _ = counted(torch.ops.aten.convolution_backward, *backward)
    assert work_of("aten::convolution_backward", spelled(*backward)).flops == flops


@pytest.mark.parametrize(("queries", "keys"), [(64, 64), (16, 64)])
def test_attention_counts_as_pytorch_does_less_what_a_mask_hides(queries, keys):
    query, key = empty(2, queries, 8, 32), empty(2, keys, 2, 32)  # Four heads share a key.
    heads_first = [(2, 8, length, 32) for length in (queries, keys, keys)]
    forward = flop_counter.sdpa_flop_count(*heads_first)
    backward = flop_counter.sdpa_backward_flop_count(heads_first[0], *heads_first)
    seen = 1 - queries / keys / 2
    for is_causal, part in [(False, 1), (True, seen)]:
        shapes = spelled(query, key, key, None, None, queries, keys, None, is_causal)
        work = work_of("aten::_flash_attention_forward", shapes)
        assert work[:2] == (part * forward, 8 * (query.numel() + key.numel()))
        shapes = spelled(query, query, key, key, *[None] * 7, is_causal)
        assert work_of("aten::_flash_attention_backward", shapes).flops == part * backward
    lengths = spelled(query, key, key, empty(3), empty(3), queries, keys, None, True)
    assert work_of("aten::_flash_attention_forward", lengths) is None


@pytest.mark.parametrize(
    ("operator", "shapes", "flops", "moved"),
    [
        ("mul", "bf16[4,8], f32[8]", 32, 64 + 32 + 128),
        ("mul", "bf16[4,8]{0,1}, f64[], bf16[4,8]", 32, 16 + 8 + 64),
        ("lt", "f32[8], f32[8]", 8, 64 + 8),
        ("_foreach_add_", "f32[100] in 3, f32[100] in 3", 100, 1200),
        ("_fused_adamw_", "f32[100] in 3, f32[100] in 3", 1200, 2800),
        ("_scaled_mm", "f8[16,32], f8[32,64]{1,32}, f32[], f32[]", 65536, 512 + 2048 + 2048),
        ("_grouped_mm", "bf16[10,4], bf16[3,4,8], i32[3]", 640, 80 + 192 + 160),
        ("_grouped_mm", "bf16[3,10,4], bf16[4,8], i32[3]", 640, 240 + 64 + 160),
    ],
)
def test_each_tensor_is_moved_once(operator, shapes, flops, moved):
    assert work_of(f"aten::{operator}", shapes)[:2] == (flops, pytest.approx(moved))


def trace_of(path, operators, gpu):
    events = []
    for number, (name, arguments) in enumerate(operators):
        ts, link = START + 1000 * number, {"correlation": number + 1}
        events += [
            event("cpu_op", name, ts, 20, **arguments),
            event("cuda_runtime", "cudaLaunchKernel", ts + 5, 5, **link),
            event("kernel", "k", ts + 10, 1000, 0, 7, device=0, stream=7, **link),
        ]
    return analysis_of(written(path / "trace.json", events, deviceProperties=[gpu]))


def test_no_shapes_however_odd_break_the_analysis(tmp_path):
    chance = random.Random(0)
    names = "mm addmm bmm _softmax mul copy_ cat convolution_backward _flash_attention_forward"
    names = [*names.split(), "cudnn_convolution", "_grouped_mm", "_fused_sgd_", "gather"]

    def arguments():
        count = chance.randint(0, 12)
        sizes = [
            chance.choices([0, 1, 17, 64, 4097, -1], k=chance.randint(0, 4)) for _ in "x" * count
        ]
        types = chance.choices(["c10::BFloat16"] * 6 + ["float", "Scalar", "TensorList"], k=count)
        values = chance.choices(["", "True", "[1, 0]", "[]", "7"], k=count)
        return {"Input Dims": sizes, "Input type": types, "Concrete Inputs": values}

    operators = [(f"aten::{chance.choice(names)}", arguments()) for _ in range(1500)]
    (own,) = trace_of(tmp_path, operators, H200).processes
    parts = account(own, own.devices[0])
    assert sum(parts.values()) == own.devices[0].steady.wall_ns and min(parts.values()) > 0
    assert {"least", "below_limit", "no_formula"} <= parts.keys()


def test_an_unknown_gpu_gets_operations_and_no_peak(tmp_path):
    shapes = {"Input Dims": [[1000, 1000]] * 2, "Input type": ["c10::Half"] * 2}
    analysis = trace_of(tmp_path, [("aten::mm", shapes)] * 4, H200 | {"name": "X", "numSms": 7})
    (own,) = analysis.processes
    assert matrix_rate(own.devices[0])[:2] == (pytest.approx(2e12), None)
    assert list(account(own, own.devices[0])) == ["compute"] and not analysis.findings
