"""Every option of `record`, `attach` and `rocprofv3`.

The parsers, the help, the keys of input files, the variables and docs/options.md come from here.
Other commands borrow these rows, and declare further ones beside their code.
"""

from wavetap.options import forms
from wavetap.options.forms import choice, number, one, several
from wavetap.options.option import Group, Option
from wavetap.plan import domains, room, when
from wavetap.plan.hardware import ACTIVITY_COUNTERS
from wavetap.schema.metrics import STREAMED_PRESETS
from wavetap.writers import DEVICE_NUMBERINGS, SUMMARY_UNITS

_LOG_LEVELS = ["fatal", "error", "warning", "info", "trace", "env", "config"]
_BENCHMARK_MODES = [
    "disabled-sdk-contexts",
    "sdk-buffer-overhead",
    "sdk-callback-overhead",
    "tool-runtime-overhead",
    "execution-profile",
]
_FILE, _DIR, _REGEX = one("FILE"), one("DIR"), one("REGEX", forms.pattern)


def _domain_option(domain: domains.Domain) -> Option:
    on_cuda = domain.on_cuda
    note = " (AMD only)" if on_cuda is None else f" (CUDA: {on_cuda})" if on_cuda else ""
    form = forms.OMPT if domain.name == "ompt" else forms.SWITCH
    return Option(domains.option_name(domain.name), domain.records + note, form, domain.variable)


# One row an option reads better than one line an argument.
# fmt: off
_FILES = [
    Option("-i --input", "a text, JSON or YAML file of jobs", _FILE),
    Option("-d --output-directory", "where the output goes (default: the current directory)",
           _DIR, "OUTPUT_PATH"),
    Option("-o --output-file", "how its names start (default: the program's name and the time; "
           "for rocprofv3, %hostname%/%pid%)", one("NAME"), "OUTPUT_FILE_NAME"),
    Option("-f --output-format", "formats to write (default: none; for rocprofv3, rocpd)",
           forms.OUTPUT_FORMATS, "OUTPUT_FORMAT", ()),
    Option("--output-config", "also write the plan, as NAME_config.json",
           variable="OUTPUT_CONFIG_FILE"),
    Option("--minimum-output-data", "write no files if the trace is smaller than this",
           number("KB"), "MINIMUM_OUTPUT_BYTES"),
    Option("--tmpdir", "where rocprofv3 keeps the capture until its files are written",
           _DIR, "TMPDIR", only="variable"),
    Option("--keep-free", "stop recording when the disk has only this much left (default: a tenth "
           "of it, up to 64G)", one("SIZE", room.parse_room), is_own=True),
    Option("--echo", "print the plan, and run nothing"),
    Option("--log-level", "how much is shown (fatal, error: no summary or list of files; config: "
           "the plan; env: the program's new variables; info, trace: both)",
           choice("LEVEL", _LOG_LEVELS), "LOG_LEVEL", "warning"),
    Option("-L --list-avail", "list the GPUs and their counters first", variable="LIST_METRICS"),
]
_WHAT = [
    Option("--api-trace", "also every runtime call", is_own=True),
    Option("--kokkos-trace", "also Kokkos regions, and name kernels by their labels"),
    Option("--python-stacks", "the Python stack of every launch, even where that is costly",
           is_own=True),
    Option("--pytorch-trace", "every PyTorch operator, even where that is costly"),
    Option("--host-samples", "each thread's stack and state, and garbage collections", is_own=True),
    Option("--power-samples", "the GPUs' power, clocks and temperature", is_own=True),
    Option("--whole-graphs", "time each replay of a CUDA graph as one kernel, which costs less",
           is_own=True),
    Option("--annotate-args", "also the arguments of HIP calls", variable="ANNOTATE_ARGS",
           is_own=True),
    Option("-s --sys-trace", "every kind of event"),
    Option("-r --runtime-trace", "the same, without HSA and compiler calls"),
    Option("--hip-trace", "HIP runtime and compiler calls"),
    Option("--hsa-trace", "the four groups of HSA calls"),
    Option("--kfd-trace", "the four kinds of AMD driver events"),
    *map(_domain_option, domains.DOMAINS),
]
_WHEN = [
    Option("-P --collection-period", "wait, record, and repeat that (0: without end); several "
           "follow each other", several("DELAY:DURATION:REPEAT", separators=r"[\s;]+"),
           "COLLECTION_PERIOD", ()),
    Option("--collection-period-unit", "the unit of those times",
           choice("UNIT", when.PERIOD_UNITS), default="sec"),
    Option("--selected-regions", "start paused, until roctxProfilerResume, cudaProfilerStart or "
           "wavetap.resume", variable="SELECTED_REGIONS"),
    Option("--selected-regions-ref-count", "the same, and pause only when every resume has had "
           "its pause", variable="SELECTED_REGIONS_REF_COUNT"),
    Option("--capture-range", "record inside the ranges of this name, or from the FIRST of them "
           "to the LAST", one("NAME[:FIRST-LAST]", when.parse_capture_range), is_own=True),
    Option("--ring", "keep only the newest events, up to this size for each process",
           one("SIZE", when.parse_ring), is_own=True),
    Option("--dump-on-slow", "save the ring (default: 64M) when a range of this name takes longer "
           "than that", one("NAME:DURATION", when.parse_slow_range), is_own=True),
    Option("--on-demand", "record nothing until wavetap attach asks", is_own=True, only="launch"),
]
_ATTACH = [
    Option("-p --pid --attach", "the process to record", number("PID", 1), "ATTACH_PID"),
    Option("--duration", "for how long, such as 5s (default: until Enter or Ctrl+C)",
           one("TIME", when.parse_duration), is_own=True, only="attach"),
    Option("--attach-duration-msec", "the same, in milliseconds",
           one("MS", lambda word: when.parse_duration(f"{word}ms")), "ATTACH_DURATION",
           only="attach"),
    Option("--attach-children", "also record its descendants", variable="ATTACH_CHILDREN",
           default=True, only="attach"),
]
_RANKS = [
    Option("--profile-mpi-ranks", "record only these ranks, such as 0-3,8 (default: all)",
           one("LIST"), "MPI_RANKS", only="launch"),
    Option("--mpi-world-rank-variable", "the variable that holds the rank (default: detected)",
           one("NAME"), "MPI_RANK_VAR", only="launch"),
    Option("--mpi-world-size-variable", "the variable that holds the size (default: detected)",
           one("NAME"), "MPI_SIZE_VAR", only="launch"),
]
_NAMES = [
    Option("--kernel-rename", "name each kernel after the range around its launch",
           variable="KERNEL_RENAME"),
    Option("-M --mangled-kernels", "keep mangled kernel names", variable="DEMANGLE_KERNELS"),
    Option("-T --truncate-kernels", "cut kernel names to the bare function name",
           variable="TRUNCATE_KERNELS"),
    Option("--group-by-queue", "a track for each hardware queue, not each stream",
           variable="GROUP_BY_QUEUE"),
    Option("-A --agent-index --agent-index-value", "how devices are numbered",
           choice("HOW", DEVICE_NUMBERINGS), "AGENT_INDEX", "relative"),
]
_STATISTICS = [
    Option("--stats", "write NAME_kernel_stats.csv and so on", variable="STATS"),
    Option("-S --summary", "print one table for all domains", variable="STATS_SUMMARY"),
    Option("-D --summary-per-domain", "print a table for each domain",
           variable="STATS_SUMMARY_PER_DOMAIN"),
    Option("--summary-groups", "print a table for each set of domains, such as "
           "'KERNEL_DISPATCH|MEMORY_COPY'", several("REGEX", forms.pattern, "##@@##"),
           "STATS_SUMMARY_GROUPS", ()),
    Option("--summary-output-file", "stdout, stderr, or FILE for NAME_FILE.txt", _FILE,
           "STATS_SUMMARY_OUTPUT", "stderr"),
    Option("-u --summary-units", "the tables' unit", choice("UNIT", SUMMARY_UNITS),
           "STATS_SUMMARY_UNITS", "nsec"),
]
_COUNTERS = [
    Option("--pmc", "counters for each kernel; every repeat of the option is another pass",
           forms.COUNTER_GROUP, "COUNTERS", ()),
    Option("--pmc-preset", "a ready-made set of counters, for any GPU",
           forms.PRESET_NAMES, default=(), is_own=True),
    Option("--pmc-groups", "lists of counters that take turns within one run",
           forms.COUNTER_GROUP, "COUNTER_GROUPS", (), only="file"),
    Option("--pmc-group-interval", "dispatches in each turn", number(least=1),
           "COUNTER_GROUPS_INTERVAL", 1, only="file"),
    Option("--pmc-group-seed", "the seed for choosing the next group", number(),
           "COUNTER_GROUPS_RANDOM_SEED", 0, only="variable"),
    Option("--replay-mode", "what is repeated for each pass (default: kernel on NVIDIA, "
           "application on AMD)",
           choice("WHAT", ["application", "kernel"]), "KERNEL_REPLAY", "application"),
    Option("-E --extra-counters", "a YAML file of more counter definitions", _FILE,
           "EXTRA_COUNTERS_CONTENTS"),
    Option("--kernel-include-regex", "only these kernels, for counters and thread traces",
           _REGEX, "KERNEL_FILTER_INCLUDE_REGEX"),
    Option("--kernel-exclude-regex", "leave out these kernels", _REGEX,
           "KERNEL_FILTER_EXCLUDE_REGEX"),
    Option("--kernel-iteration-range", "which launches of each kernel, from 1 (default: all; for "
           "thread traces, the first)", forms.SPANS, "KERNEL_FILTER_RANGE", ()),
    Option("--spm", "counters to stream over time", forms.COUNTERS, "SPM_COUNTERS", ()),
    Option("--spm-preset", "a ready-made set of streamed counters, for NVIDIA",
           choice("PRESET", list(STREAMED_PRESETS)), is_own=True),
    Option("--spm-sample-interval", "time between samples", number(), "SPM_SAMPLE_INTERVAL"),
    Option("--spm-sample-interval-unit", "its unit",
           choice("UNIT", ["sclk_cycles"], unreleased="refclk_cycles"), "SPM_SAMPLE_INTERVAL_UNIT"),
    Option("--pc-sampling-method", "how program counters are sampled",
           choice("METHOD", ["stochastic", "host_trap"]), "PC_SAMPLING_METHOD"),
    Option("--pc-sampling-interval", "time between samples", number(least=1),
           "PC_SAMPLING_INTERVAL"),
    Option("--pc-sampling-unit", "its unit, with time in microseconds",
           choice("UNIT", ["instructions", "cycles", "time"]), "PC_SAMPLING_UNIT"),
]
_THREAD_TRACE = [
    Option("--advanced-thread-trace --att", "trace instructions", variable="ADVANCED_THREAD_TRACE"),
    Option("--att-no-intercept", "the same for the whole device, without intercepting dispatches",
           variable="ATT_NO_INTERCEPT"),
    Option("--att-library-path", "where the decoder is", several("DIR", separators=":"),
           "ATT_LIBRARY_PATH", ()),
    Option("--att-target-cu", "the compute unit that is traced in detail", number(),
           "ATT_PARAM_TARGET_CU", 1),
    Option("--att-simd-select", "a mask of SIMDs on gfx9, and later one SIMD's id", number(),
           "ATT_PARAM_SIMD_SELECT", 0xF),
    Option("--att-shader-engine-mask", "the engines that are traced", number("MASK"),
           "ATT_PARAM_SHADER_ENGINE_MASK", 1),
    Option("--att-buffer-size", "the buffer's size", number("BYTES", 1), "ATT_PARAM_BUFFER_SIZE",
           384 << 20),
    Option("--att-gpu-index", "the GPUs that are traced (default: all)", forms.INDICES,
           "ATT_PARAM_GPU_INDEX", ()),
    Option("--att-consecutive-kernels", "this many dispatches in one trace", number(),
           "ATT_CONSECUTIVE_KERNELS", 0),
    Option("--att-resource-mode", "when buffers are set up",
           choice("MODE", ["default", "hsa", "code-object"]), "ATT_PARAM_RESOURCE_MODE",
           "code-object"),
    Option("--att-perfcounters", "counters in the trace, each with a mask of SIMDs",
           forms.MASKED_COUNTERS, "ATT_PARAM_PERFCOUNTERS", ()),
    Option("--att-perfcounter-ctrl", "their period, up to 32", number(most=32),
           "ATT_PARAM_PERFCOUNTER_CTRL", 0),
    Option("--att-perfcounter-target-only", "count only on the target compute unit",
           variable="ATT_PARAM_TARGET_ONLY"),
    Option("--att-activity", f"{len(ACTIVITY_COUNTERS)} activity counters with this period, up "
           "to 16", number(most=16)),
    Option("--att-serialize-all", "also run untraced kernels one at a time",
           variable="ATT_PARAM_SERIALIZE_ALL"),
    Option("--att-no-detail", "occupancy only", variable="ATT_PARAM_NO_DETAIL"),
]
_LOADING = [
    Option("--preload", "libraries to put first in LD_PRELOAD",
           several("LIBRARY", separators=":", nargs="*"), "PRELOAD", (), only="launch"),
    Option("--cupti", "the libcupti.so to use, if the program has not loaded one", _FILE,
           is_own=True),
    Option("--rocm-root", "the ROCm whose rocprofiler-sdk to use, if the program has not loaded "
           "one", _DIR),
    Option("--sdk-soversion", "use its librocprofiler-sdk.so.N", number()),
    Option("--sdk-version", "use its librocprofiler-sdk.so.X.Y.Z", one("X.Y.Z", forms.version)),
    Option("--benchmark-mode", "write no trace, and print what recording cost",
           choice("MODE", _BENCHMARK_MODES), "BENCHMARK_MODE", only="launch"),
]
_NO_BUFFER, _NO_BETA = "timelines are written from disk, whole", "the feature is always available"
NEEDLESS = [
    Option("--perfetto-backend", _NO_BUFFER, choice("NAME", ["inprocess", "system"]),
           "PERFETTO_BACKEND"),
    Option("--perfetto-buffer-size", _NO_BUFFER, number("KB"), "PERFETTO_BUFFER_SIZE_KB"),
    Option("--perfetto-buffer-fill-policy", f"{_NO_BUFFER}; --ring keeps the newest events",
           choice("POLICY", ["discard", "ring_buffer"]), "PERFETTO_BUFFER_FILL_POLICY"),
    Option("--perfetto-shmem-size-hint", _NO_BUFFER, number("KB"), "PERFETTO_SHMEM_SIZE_HINT_KB"),
    Option("--disable-signal-handlers", "wavetap installs no signal handler",
           variable="SIGNAL_HANDLERS"),
    Option("--process-sync", "each process's records are on disk before it exits",
           variable="PROCESS_SYNC"),
    Option("--attach-sync-output", "the files are always written before wavetap returns",
           variable="ATTACH_OUTPUT_GENERATION_SYNC"),
    Option("--pc-sampling-beta-enabled", _NO_BETA),
    Option("--spm-beta-enabled", _NO_BETA),
    Option("--kernel-replay-beta-enabled", _NO_BETA),
    Option("--readlink", "the collector's path is always resolved"),
    Option("--realpath", "the collector's path is always resolved"),
    Option("--suppress-marker-preload", "no ROCTx library is preloaded"),
]
_REFUSED = [
    Option("--att-triple-buffer", "", variable="ATT_PARAM_TRIPLE_BUFFER", is_refused=True),
    Option("--lite-trace", "", variable="LITE_TRACE", is_refused=True),
    Option("--att-after-groups", "", number(), "KERNEL_REPLAY_ATT_AFTER_GROUPS", only="variable",
           is_refused=True),
]
# fmt: on

GROUPS = [
    Group("input and output", "Paths may hold placeholders, such as %pid% and %rank%.", _FILES),
    Group(
        "what to record",
        "The default set is kernels, copies, allocations, markers, the calls that start or wait "
        "for work, Python lines, PyTorch operators, host samples and power; for rocprofv3 it is "
        "empty. The options listed before --sys-trace add to that set, and the others replace it. "
        "OPTION=false removes one thing from it.",
        _WHAT,
    ),
    Group(
        "when to record",
        "With several of these, wavetap records only while all of them allow it. A * at the end "
        "of NAME matches any text.",
        _WHEN,
    ),
    Group("a running process", "", _ATTACH),
    Group("ranks", "", _RANKS),
    Group("names and tracks", "", _NAMES),
    Group("statistics", "", _STATISTICS),
    Group("counters and sampling", "", _COUNTERS),
    Group("thread traces", "On AMD GPUs.", _THREAD_TRACE),
    Group("libraries and cost", "", _LOADING),
    Group("needless", "These are accepted and have no effect. Each says why.", NEEDLESS),
    Group("refused", "These were never in a release of rocprofv3.", _REFUSED),
]
OPTIONS = {option.key: option for group in GROUPS for option in group.options}
