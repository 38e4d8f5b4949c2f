"""The bits of AMD's packed PC-sample fields, under the keys of rocprofv3's JSON."""

from typing import NamedTuple


class Bits(NamedTuple):
    shift: int
    width: int


def _in_a_row(shift: int, declaration: str) -> dict[str, Bits]:
    fields = {}
    for name, _, width in (word.partition(":") for word in declaration.split()):
        fields[name] = Bits(shift, int(width or 1))
        shift += fields[name].width
    return fields


def _pipes(state: str, shift: int) -> dict[str, Bits]:
    pipes = "valu matrix lds lds_direct scalar vmem_tex flat exp misc brmsg"
    return {f"arb_state_{state}_{pipe}": bits for pipe, bits in _in_a_row(shift, pipes).items()}


HARDWARE_ID = {
    key.replace("workgroup_id", "workgroup_id "): bits  # rocprofv3's key ends in a space.
    for key, bits in _in_a_row(
        0,
        """chiplet:6 wave_id:7 simd_id:2 pipe_id:4 cu_or_wgp_id:4 shader_array_id
        shader_engine_id:5 workgroup_id:7 vm_id:6 queue_id:4 microengine_id:2""",
    ).items()
}
ARBITER_STATE = {
    "dual_issue_valu": Bits(27, 1),
    **_pipes("issue", 5),
    **_pipes("stall", 16),
    "lck_err": Bits(28, 1),
}
MEMORY_COUNTERS = _in_a_row(
    0,
    """load_cnt:6 store_cnt:6 bvh_cnt:3 sample_cnt:6 ds_cnt:6 km_cnt:5 async_cnt:6 tensor_cnt:6
    xnack_cnt:6""",
)


def unpacked(value: int, fields: dict[str, Bits]) -> dict[str, int]:
    return {key: value >> shift & (1 << width) - 1 for key, (shift, width) in fields.items()}
