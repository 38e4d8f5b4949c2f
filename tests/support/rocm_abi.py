"""Compares native/rocm/abi.h and its kin with a set of AMD's headers.

What to compare is read from ours, so a new declaration is either checked or a KeyError here.
"""

import re
from typing import NamedTuple

from support import rocm_sampling_abi as sampling
from support.commands import PROGRAMS, REPOSITORY, run

OUR_HEADER = REPOSITORY / "native/rocm/abi.h"
_OUR_OTHERS = ["counter_abi.h", "sampling_abi.h"]
_HEADERS = """rocprofiler agent buffer buffer_tracing callback_tracing external_correlation
    internal_threading registration version
    counters dispatch_counting_service experimental/counters experimental/kernel_replay"""

# Their names, less `rocprofiler_` and `_t`. Ours may stop short of theirs, unless in _WHOLE.
_STRUCTS = {
    "Correlation": "async_correlation_id",
    "NestedCorrelation": "correlation_id",
    "Dimensions": "dim3",
    "ToolResult": "tool_configure_result",
    "Agent": "agent_v0",
    "CallbackRecord": "callback_tracing_record",
    "CodeObject": "callback_tracing_code_object_load_data",
    "KernelSymbol": "callback_tracing_code_object_kernel_symbol_register_data",
    "HostFunction": "callback_tracing_code_object_host_kernel_symbol_register_data",
    "RuntimeInitialization": "callback_tracing_runtime_initialization_data",
    "HipStream": "callback_tracing_hip_stream_data",
    "HipGraph": "callback_tracing_hip_graph_data",
    "HipResult": "hip_api_retval",
    "MarkerCall": "callback_tracing_marker_api_data",
    "RecordHeader": "record_header",
    "DispatchInfo": "kernel_dispatch_info",
    "DispatchCall": "callback_tracing_kernel_dispatch_data",
    "Dispatch": "buffer_tracing_kernel_dispatch_record",
    "Copy": "buffer_tracing_memory_copy_record",
    "Allocation": "buffer_tracing_memory_allocation_record",
    "Scratch": "buffer_tracing_scratch_memory_record",
    "GraphLaunch": "buffer_tracing_hip_graph_record",
    "HipEvent": "buffer_tracing_hip_event_record",
    "KfdPageMigrate": "buffer_tracing_kfd_page_migrate_record",
    "KfdPageFault": "buffer_tracing_kfd_page_fault_record",
    "KfdQueue": "buffer_tracing_kfd_queue_record",
    "KfdQueueEvent": "buffer_tracing_kfd_event_queue_record",
    "KfdUnmap": "buffer_tracing_kfd_event_unmap_from_gpu_record",
    "KfdDropped": "buffer_tracing_kfd_event_dropped_events_record",
    "PageMigration": "buffer_tracing_page_migration_record",
    "CounterInfo": "counter_info_v0",
    "CounterDimension": "counter_record_dimension_info",
    "CounterRecord": "counter_record",
    "CountedDispatch": "dispatch_counting_service_data",
    "KernelReplay": "callback_tracing_kernel_replay_data",
    **sampling.STRUCTS,
}
_STRUCTS_OF_0_6 = _STRUCTS | {
    "Correlation": "correlation_id",
    "NestedCorrelation": None,
    "CounterDimension": "record_dimension_info",
    "CounterRecord": "record_counter",
}
_FUNCTIONS_OF_0_6 = {"create_counter_config": "create_profile_config"}
_WHOLE = {"Correlation", "NestedCorrelation", "Dimensions", "CallbackRecord", "RecordHeader"}
_WHOLE |= {"CounterInfo", "CounterDimension", "CounterRecord", "HipResult", *sampling.WHOLE}
_WHOLE_IN_0_6 = _WHOLE | {"Allocation", "Scratch"}
# The opening fields of several of their structs. They are compared as part of each.
_OPENINGS = {"AnyRecord", "KfdMoment", "KfdSpan"}

# Where one field of ours stands for several members of their union, or has another name.
_MEMBERS = {
    **sampling.MEMBERS,
    **{
        f"Agent.{name}": [(name, f"{name}.Value")]
        for name in ("sdma_fw_version", "fw_version", "capability")
    },
    "MarkerCall.args": [
        *(
            ("args[0]", f"args.roctx{call}A.message")
            for call in ["Mark", "RangePush", "RangeStart"]
        ),
        ("args[0]", "args.roctxRangeStop.id"),
        ("args[0]", "args.roctxNameOsThread.name"),
        ("args[0]", "args.roctxNameHipStream.name"),
        ("args[1]", "args.roctxNameHipStream.stream"),
    ],
    "MarkerCall.retval": [("retval", "retval.roctx_range_id_t_retval")],
    "PageMigration.args": [
        *(
            (f"args.{ours}.{field}", f"args.{theirs}.{field}")
            for ours, members, fields in [
                (
                    "migrate",
                    "page_migrate_start page_migrate_end",
                    "start_addr end_addr from_agent to_agent",
                ),
                ("migrate_end", "page_migrate_end", "error_code"),
                ("fault", "page_fault_start page_fault_end", "agent_id address"),
                ("eviction", "queue_eviction", "agent_id"),
                ("restore", "queue_restore", "agent_id"),
                ("unmap", "unmap_from_gpu", "start_addr end_addr agent_id"),
            ]
            for theirs in members.split()
            for field in fields.split()
        ),
        ("args.dropped_events_count", "args.dropped_event.dropped_events_count"),
    ],
}

_CONSTANTS = {
    "kSuccess": "ROCPROFILER_STATUS_SUCCESS",
    "kLosslessPolicy": "ROCPROFILER_BUFFER_POLICY_LOSSLESS",
    "kTracingCategory": "ROCPROFILER_BUFFER_CATEGORY_TRACING",
    "kPhaseEnter": "ROCPROFILER_CALLBACK_PHASE_ENTER",
    "kPhaseExit": "ROCPROFILER_CALLBACK_PHASE_EXIT",
    "kAgentVersion0": "ROCPROFILER_AGENT_INFO_VERSION_0",
    "kAgentCpu": "ROCPROFILER_AGENT_TYPE_CPU",
    "kAgentGpu": "ROCPROFILER_AGENT_TYPE_GPU",
    "kStorageFile": "ROCPROFILER_CODE_OBJECT_STORAGE_TYPE_FILE",
    "kStorageMemory": "ROCPROFILER_CODE_OBJECT_STORAGE_TYPE_MEMORY",
    "kRequestCopy": "ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_MEMORY_COPY",
    "kRequestDispatch": "ROCPROFILER_EXTERNAL_CORRELATION_REQUEST_KERNEL_DISPATCH",
    "kRegisterNoTools": "ROCP_REG_NO_TOOLS",
    "kExceedsHardware": "ROCPROFILER_STATUS_ERROR_EXCEEDS_HW_LIMIT",
    "kCounterInfoVersion0": "ROCPROFILER_COUNTER_INFO_VERSION_0",
    "kAppendDefinitions": "ROCPROFILER_COUNTER_FLAG_APPEND_DEFINITION",
    **sampling.CONSTANTS,
}

_FUNCTION_TYPES = {
    "BufferCallback": "rocprofiler_buffer_tracing_cb_t",
    "TracingCallback": "rocprofiler_callback_tracing_cb_t",
    "ArgumentCallback": "rocprofiler_callback_tracing_operation_args_cb_t",
    "IterateArguments": "rocprofiler_iterate_callback_tracing_kind_operation_args",
    "RequestCallback": "rocprofiler_external_correlation_id_request_cb_t",
    "AgentsCallback": "rocprofiler_query_available_agents_cb_t",
    "Configure": "rocprofiler_configure",
    "RegisterLibrary": "rocprofiler_register_library_api_table",
    "RegisterAttach": "rocprofiler_register_attach",
    "PassCountCallback": "rocprofiler_kernel_replay_pass_count_cb_t",
    "CountersCallback": "rocprofiler_available_counters_cb_t",
    "DimensionsCallback": "rocprofiler_available_dimensions_cb_t",
    "ChooseCountersCallback": "rocprofiler_dispatch_counting_service_cb_t",
    "CounterValuesCallback": "rocprofiler_dispatch_counting_record_cb_t",
    **sampling.FUNCTION_TYPES,
}


class Comparison(NamedTuple):
    version: str
    agreeing: list[str]  # Such as "offset Dispatch.thread_id".
    differing: list[str]
    absent: set[str]  # Our declarations that these headers have nothing for.


def compare(include, directory, our_text=None):
    """`our_text` stands for all of our headers."""
    others = (OUR_HEADER.with_name(name).read_text() for name in _OUR_OTHERS)
    our_text = our_text or "".join([OUR_HEADER.read_text(), *others])
    (directory / "rocm").mkdir()
    (directory / "rocm/abi.h").write_text(our_text)
    names = [f"rocprofiler-sdk/{name}.h" for name in f"{_HEADERS} {sampling.HEADERS}".split()]
    names.append("rocprofiler-register/rocprofiler-register.h")
    (directory / "headers.h").write_text(
        "".join(f'#include "{include / name}"\n' for name in names if (include / name).exists())
    )
    compiler = ["c++", "-std=c++20", "-D__HIP_PLATFORM_AMD__", "-isystem", include, "-I", directory]
    checks = _Checks(our_text, run(*compiler, "-E", "-P", "-dD", directory / "headers.h").stdout)
    (directory / "checks.h").write_text("\n".join(checks.lines))
    run(*compiler, PROGRAMS / "rocm/abi_check.cpp", "-o", directory / "abi_check")
    report = [line.split(" ", 1) for line in run(directory / "abi_check").stdout.splitlines()]
    return Comparison(
        checks.version,
        [what for verdict, what in report if verdict == "agrees"],
        [what for verdict, what in report if verdict != "agrees"],
        checks.absent,
    )


class _Checks:
    """The lines of checks.h, from our header and from theirs after preprocessing."""

    def __init__(self, ours, theirs):
        self.version = re.search(r'ROCPROFILER_VERSION_STRING "(.*)"', theirs)[1]
        self.absent = set()
        self._is_0_6 = self.version.startswith("0.")
        self._ours = re.sub(r"//.*", "", ours)
        self._theirs = theirs
        self._their_words = set(re.findall(r"\w+", theirs))
        self._unused = sampling.unused_with(self.version, self._their_words)
        self._bodies = dict(re.findall(r"^struct (\w+) \{(.*?)^\};", self._ours, re.M | re.S))
        self._templates = re.findall(r"template <class Id>\s+\w+ (\w+)", self._ours)
        structs = list(self._structs())
        self.lines = [
            *(f"PAIR({self._spelled(ours)}, {theirs})" for ours, theirs in structs),
            *(line for ours, theirs in structs for line in self._layout(ours, theirs)),
            *self._constants(),
            *self._signatures(),
        ]

    def _has(self, ours, theirs):
        if ours in self._unused:
            return False
        if theirs not in self._their_words:
            self.absent.add(ours)
        return theirs in self._their_words

    def _spelled(self, name):
        correlation = "Correlation" if self._is_0_6 else "NestedCorrelation"
        return f"{name}<{correlation}>" if name in self._templates else name

    def _structs(self):
        for name in sorted(self._bodies.keys() - _OPENINGS):
            if name.endswith("Functions"):
                continue
            theirs = f"rocprofiler_{(_STRUCTS_OF_0_6 if self._is_0_6 else _STRUCTS)[name]}_t"
            if self._has(name, theirs):
                yield name, theirs

    def _fields(self, struct):
        """Pairs of our path and theirs."""
        body = re.sub(r"union \{.*\}", "Union", self._bodies[struct], flags=re.S)
        body = re.sub(r" : \d+", "", re.sub(r"\(\*(\w+)\)\(.*\)", r"\1", body))
        for declaration in body.split(";"):
            for name in re.findall(r"(\w+)(?:\[\d+\])?(?:,|$)", declaration.strip()):
                if (kind := declaration.split()[0]) in _OPENINGS:
                    yield from ((f"{name}.{ours}", theirs) for ours, theirs in self._fields(kind))
                elif not name.startswith("unread_"):
                    yield from _MEMBERS.get(f"{struct}.{name}", [(name, name)])

    def _layout(self, name, theirs):
        ours = self._spelled(name)
        their_body = self._theirs.partition(f"}} {theirs};")[0].rpartition("typedef")[2]
        fields = list(self._fields(name))
        # The collector reads these two only where the record's size shows that they exist.
        if name == "Scratch" and "allocation_size" in their_body:
            yield f"FOLLOWS({ours}, {theirs}, allocation_size)"
        if name == "HipResult":
            call = "rocprofiler_callback_tracing_hip_api_data_t"
            end = f"offsetof({call}, retval) + sizeof({ours})"
            yield f'CHECK("end {name}", {end} == sizeof({call}))'
        if name == "HipStream" and not self._has("HipStream.stream_value", "stream_value"):
            fields.remove(("stream_value", "stream_value"))
        else:
            is_whole = name in (_WHOLE_IN_0_6 if self._is_0_6 else _WHOLE)
            yield f"SIZE({ours}, {'==' if is_whole else '<='}, {theirs})"
        for our_path, their_path in fields:
            check = "BITS" if f" {our_path} : " in self._bodies[name] else "FIELD"
            yield f"{check}({ours}, {our_path}, {theirs}, {their_path})"

    def _constants(self):
        for name in re.findall(r"\b(k[A-Z]\w*) =", self._ours):
            if self._has(name, _CONSTANTS[name]):
                yield f"CONSTANT({name}, {_CONSTANTS[name]})"

    def _signatures(self):
        for name in re.findall(r"using (\w+) = [^;]*\(", self._ours):
            if self._has(name, theirs := _FUNCTION_TYPES[name]):
                their_type = theirs if theirs.endswith("_t") else f"decltype(&{theirs})"
                yield f'SIGNATURE("{name}", std::decay_t<{self._spelled(name)}>, {their_type})'
        # Each list of functions is made into members of the next struct named so.
        for found in re.finditer(r"^ +X\([^,]+, (\w+)", self._ours, re.M):
            name = found[1]
            owner = re.search(r"struct (\w*Functions)", self._ours[found.end() :])[1]
            theirs = _FUNCTIONS_OF_0_6.get(name, name) if self._is_0_6 else name
            if self._has(name, theirs := f"rocprofiler_{theirs}"):
                yield f'SIGNATURE("{name}", decltype({owner}::{name}), decltype(&{theirs}))'
