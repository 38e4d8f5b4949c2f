"""AMD's names for what native/rocm/sampling_abi.h declares. rocm_abi.py compares the two."""

import re

from support.commands import REPOSITORY

HEADERS = "pc_sampling experimental/spm experimental/thread_trace"

STRUCTS = {
    "StoredCodeObject": "callback_tracing_code_object_load_data",
    "SamplingOffer": "pc_sampling_configuration",
    "ProgramCounter": "pc",
    "HostTrapSample": "pc_sampling_record_host_trap_v0",
    "StochasticSample": "pc_sampling_record_stochastic_v0",
    "SpmOffer": "spm_available_configuration",
    "SpmParameter": "spm_parameters",
    "SpmDispatch": "spm_dispatch_counting_service_data",
    "SpmRecord": "spm_counter_record",
    "TraceParameter": "thread_trace_parameter",
    "ShaderData": "thread_trace_shader_data",
}
WHOLE = {"ProgramCounter", "SpmParameter", "TraceParameter"}
MEMBERS = {
    "StochasticSample.has_memory_counter": [("has_memory_counter", "flags.has_memory_counter")],
    "SpmOffer.min_interval": [("min_interval", "interval.min_interval")],
    "SpmOffer.max_interval": [("max_interval", "interval.max_interval")],
    "TraceParameter.value": [("value", "value"), ("value", "counter_id")],
}


def _prefixed(prefix, **names):
    return {ours: f"ROCPROFILER_{prefix}_{theirs}" for ours, theirs in names.items()}


CONSTANTS = {
    "kSamplingCategory": "ROCPROFILER_BUFFER_CATEGORY_PC_SAMPLING",
    **_prefixed(
        "PC_SAMPLING",
        kInvalidRecord="RECORD_INVALID_SAMPLE",
        kHostTrapRecord="RECORD_HOST_TRAP_V0_SAMPLE",
        kStochasticRecord="RECORD_STOCHASTIC_V0_SAMPLE",
        kMethodStochastic="METHOD_STOCHASTIC",
        kMethodHostTrap="METHOD_HOST_TRAP",
        kUnitInstructions="UNIT_INSTRUCTIONS",
        kUnitCycles="UNIT_CYCLES",
        kUnitTime="UNIT_TIME",
        kIntervalPowerOfTwo="CONFIGURATION_FLAGS_INTERVAL_POW2",
    ),
    **_prefixed(
        "SPM",
        kIntervalInShaderCycles="PARAMETER_TYPE_SAMPLE_INTERVAL_SCLK_CYCLES",
        kSpmDataLoss="RECORD_FLAG_DATA_LOSS",
    ),
    **_prefixed(
        "THREAD_TRACE",
        kTargetCu="PARAMETER_TARGET_CU",
        kEngineMask="PARAMETER_SHADER_ENGINE_MASK",
        kBufferSize="PARAMETER_BUFFER_SIZE",
        kSimdSelect="PARAMETER_SIMD_SELECT",
        kCounterPeriod="PARAMETER_PERFCOUNTERS_CTRL",
        kTracedCounter="PARAMETER_PERFCOUNTER",
        kSerializeAll="PARAMETER_SERIALIZE_ALL",
        kCounterExcludeMask="PARAMETER_PERFCOUNTER_EXCLUDE_MASK",
        kNoDetail="PARAMETER_NO_DETAIL",
        kBufferingMode="PARAMETER_BUFFERING_MODE",
        kTripleBuffer="PARAMETER_BUFFERING_MODE_TRIPLE_BUFFER",
        kBufferCount="PARAMETER_NUM_BUFFERS",
        kResourceMode="PARAMETER_RESOURCE_MODE",
        kResourcesByDefault="PARAMETER_RESOURCE_MODE_DEFAULT",
        kResourcesAtHsa="PARAMETER_RESOURCE_MODE_HSA",
        kResourcesAtCodeObject="PARAMETER_RESOURCE_MODE_CODE_OBJECT",
        kSkipDispatch="CONTROL_NONE",
        kTraceDispatch="CONTROL_START_AND_STOP",
        kLastChunk="SHADER_DATA_FLAGS_END",
        kGpuBufferFull="SHADER_DATA_FLAGS_GPU_BUFFER_FULL",
        kCpuBufferFull="SHADER_DATA_FLAGS_CPU_BUFFER_FULL",
    ),
}

_FUNCTIONS = re.findall(
    r"^ +X\([^,]+, (\w+)", (REPOSITORY / "native/rocm/sampling_abi.h").read_text(), re.M
)
_FORMS = ["PlainChunkCallback", "FlaggedChunkCallback", "IndexedChunkCallback"]
FUNCTION_TYPES = {
    "OffersCallback": "rocprofiler_available_pc_sampling_configurations_cb_t",
    "SpmOffersCallback": "rocprofiler_spm_available_configurations_cb_t",
    "SpmCountersCallback": "rocprofiler_available_counters_cb_t",
    "SpmDispatchCallback": "rocprofiler_spm_dispatch_counting_service_cb_t",
    "SpmRecordsCallback": "rocprofiler_spm_dispatch_counting_record_cb_t",
    "TraceDispatchCallback": "rocprofiler_thread_trace_dispatch_callback_t",
    **dict.fromkeys(_FORMS, "rocprofiler_thread_trace_shader_data_callback_t"),
}


def _numbers(version):
    return tuple(map(int, version.split(".")))


def unused_with(version, their_words):
    """Our declarations that the collector does not use with this SDK."""
    if _numbers(version) < (1,):
        return {*STRUCTS, *CONSTANTS, *FUNCTION_TYPES, *_FUNCTIONS}
    is_indexed = _numbers(version) >= (1, 4)
    if (1, 3, 2) < _numbers(version) < (1, 4):  # The collector takes either.
        is_indexed = "rocprofiler_thread_trace_shader_data_t" in their_words
    return set(_FORMS) - {_FORMS[2 if is_indexed else 1 if _numbers(version) >= (1, 3) else 0]}


def may_be_absent(version):
    """Those that this SDK need not have."""
    numbers = _numbers(version)
    absent = {"ShaderData", "kBufferCount"} if numbers < (1, 4) else set()
    if numbers < (1, 4, 2):
        absent |= {name for name in CONSTANTS if name.startswith("kResource")}
    if not (1, 3) <= numbers <= (1, 3, 2):
        absent |= {"kBufferingMode", "kTripleBuffer"}
    if numbers < (1, 3):
        absent |= {"kLastChunk", "kGpuBufferFull", "kCpuBufferFull"}
    if numbers < (1, 1):
        absent |= {"kCounterExcludeMask", "kNoDetail"}
    if numbers < (1, 3, 1):
        names = [*STRUCTS, *CONSTANTS, *FUNCTION_TYPES, *_FUNCTIONS]
        absent |= {"kIntervalInShaderCycles", *(name for name in names if "spm" in name.lower())}
    return absent
