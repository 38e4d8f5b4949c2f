"""Which kernels communicate: by their true name, or by what launched them."""

import json

import pytest
from support.analyses import analysis_of
from support.commands import wavetap
from support.simulated_programs import Program

COMMUNICATING = [
    "ncclDevKernel_AllReduce_Sum_f32_RING_LL(ncclDevComm*)",
    "ncclSymkDevKernel_AllReduce_AGxLL_R_sum_bf16(ncclSymkDevWorkArgs4K)",
    "mscclKernel_Sum_half_Simple(int)",
    "void meta::comms::ddaAllReduceFlatIpc<float, 8, false>(float* const*)",
    "ddaAllGatherIpc",
    "void aiter::cross_device_reduce_2stage<bf16, 8>(int)",
    "_ZN5aiter26cross_device_reduce_2stageIDF16bLi8EEEvPi",
    "void aiter::reduce_scatter_cross_device_store<bf16, 8>(int)",
    "void flashinfer::trtllm_allreduce_fusion::allreduce_fusion_kernel_oneshot_lamport<1>(int)",
    "void flashinfer::trtllm_mnnvl_allreduce::twoshotAllreduceKernel<bf16, 8>(int)",
    "void flashinfer::comm::pcie_ipc::push_oneshot_param_kernel<half>(int)",
    "void tensorrt_llm::kernels::moe_alltoall::moeA2ADispatchKernel<8>(int)",
    "void quickreduce::allreduce_prototype_twoshot<half>(int)",
    "void (anonymous namespace)::multimem_all_reduce_kernel<c10::BFloat16, 16>(int)",
    "void (anonymous namespace)::two_shot_all_reduce_kernel_inplace<c10::BFloat16, 16, 8>(int)",
    "c10d::symmetric_memory::wait_signal_kernel(unsigned int**, int)",
    "c10d::nvshmem_extension::allToAllV(void*, void*, long*, unsigned long, int)",
    "void mori::moe::EpDispatchIntraNodeKernel<bf16>(int)",
    "void deep_ep::intranode::dispatch<8>(int)",
    "void dpsk::ep::internode::combine<false, 8, __nv_bfloat16, 8, 2, 16, 24>(int4*)",
    "void dpsk::ep::internode_ll::dispatch<true, 3>(void*)",
]
COMPUTING = [
    "triton_poi_fused_all_reduce_mul_0",
    "triton_red_fused__to_copy_add_all_gather_into_tensor_mean_3",
    "void block_all_reduce_sum_f32_kernel<256>(float*)",
    "void small_reduce_kernel(float*)",
    "void at::native::_scatter_gather_elementwise_kernel<128, 4>(int)",
    "void scale<ncclFloat>(ncclComm*)",
    "void dpsk::grouped_gemm::cuda::utils::transpose<512, 128, 4, 4>(unsigned char const*)",
    "void (anonymous namespace)::groupnorm_kernel_dispatch_up<__hip_bfloat16, 1024u>(int)",
    "void flashinfer::trtllm_allreduce::reduce_fusion::rms_norm_kernel<half>(int)",
    "kernel_all_gather_gemm",
    "void memori::store(int)",
    "_Z99",
    "",
]


def communicates(analysis):
    return [own.devices[0].whole.communication_ns > 0 for own in analysis.processes]


def test_kernels_are_known_by_their_names(tmp_path):
    names = COMMUNICATING + COMPUTING
    for pid, name in enumerate(names, start=1):
        program = Program()
        program.kernel(name, 100)
        program.write(tmp_path, pid)
    found = dict(zip(names, communicates(analysis_of(tmp_path)), strict=True))
    assert found == {name: name in COMMUNICATING for name in names}


@pytest.mark.parametrize("naming", ["--kernel-rename", "-M", "-T"])
def test_another_form_of_the_name_changes_nothing(naming, tmp_path):
    program = Program(noise=0)
    with program.range("backward"):
        program.kernel("_Z4gemmv", 100)
        program.kernel("_Z21ncclDevKernel_GenericP11ncclDevComm", 20)
        program.kernel("_ZN7deep_ep9intranode8dispatchILi8EEEvi", 3)
        program.kernel("__amd_rocclr_copyBuffer", 5)
    options = [naming, "--table", "breakdown", "--format", "json"]
    (row,) = json.loads(wavetap("analyze", program.write(tmp_path, 1), *options).stdout)
    assert [row[f"{p}_ns"] for p in ("compute", "communication", "copy")] == [100e3, 23e3, 5e3]


AROUND = [
    ([("symm_mem::one_shot_all_reduce", "cpu_op")], True),
    ([("_C_custom_ar::all_reduce", "cpu_op")], True),
    ([("c10d::broadcast_", "cpu_op"), ("record_param_comms", "cpu_op")], True),
    ([("ncclAllToAll", "rccl")], True),
    ([("ncclSend", "marker")], True),
    ([("nccl:all_gather", "marker"), ("aten::copy_", "cpu_op")], False),
    ([("vllm::all_reduce", "cpu_op"), ("aten::add", "cpu_op")], False),
    ([("symm_mem::_async_input_mm", "cpu_op")], False),
    ([("all_reduce", "marker")], False),
]


def test_a_kernel_of_any_name_communicates_if_what_launched_it_does(tmp_path):
    def launch(program, around):
        if not around:
            return program.kernel("unknown", 100)
        with program.range(*around[0]):
            launch(program, around[1:])

    for pid, (around, _) in enumerate(AROUND, start=1):
        launch(program := Program(), around)
        program.write(tmp_path, pid)
    assert communicates(analysis_of(tmp_path)) == [expected for _, expected in AROUND]
