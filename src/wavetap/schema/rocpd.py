"""The tables of a rocpd database, and where wavetap keeps what they have no column for.

A database holds one or more runs. Each has a set of tables, `rocpd_NAME` plus the run's suffix.
"""

from typing import NamedTuple

VERSION = "3.0.1"

# Names the metadata row of a run that we wrote, the key in `extdata` under which a row has the
# values that its columns cannot give, and the tables for rows that rocpd has no place for.
ADDITIONS = "wavetap"
# Metadata rows, in JSON, that say what the trace lacks and how its process ended.
NOTICE_TAG, OUTCOME_TAG = "wavetap_notice", "wavetap_outcome"
# The metadata row with the first of the stack ids that we made up for markers.
SPARE_IDS_TAG = "wavetap_first_spare_id"
# Our tables that rocpd's hold only in part. In a run that we wrote, they are among the additions.
DESCRIPTIONS = ["threads", "devices", "streams", "code_objects", "kernel_symbols"]

THREAD_RANGE, PROCESS_RANGE = "roctxThreadRangeA", "roctxProcessRangeA"
MARKER_CATEGORIES = ("MARKER_CORE_RANGE_API", "MARKER_CORE_API", "rocm_marker_api")


class Column(NamedTuple):
    type: str
    refers_to: str | None = None


_TYPES = {"": "INTEGER", "text": "TEXT", "real": "REAL", "json": "TEXT NOT NULL DEFAULT '{}'"}


def _columns(declaration: str) -> dict[str, Column]:
    """A word is `name` for an integer, `name:type`, or `name>table` for a reference."""
    columns = {"id": Column("INTEGER PRIMARY KEY")}
    for word in declaration.split():
        typed, _, table = word.partition(">")
        name, _, kind = typed.partition(":")
        columns[name] = Column(_TYPES[kind], table or None)
    return columns


_OWNER = "guid:text nid>info_node pid>info_process"
_THREAD = f"{_OWNER} tid>info_thread"
_LANE = "queue_id>info_queue stream_id>info_stream"
_EVENT = "event_id>event extdata:json"

# AMD's tools unite the tables of several runs by position, so the columns' order is fixed.
TABLES = {
    name: _columns(declaration)
    for name, declaration in {
        "metadata": "tag:text value:text",
        "string": "guid:text string:text",
        "info_node": """guid:text hash machine_id:text system_name:text hostname:text release:text
            version:text hardware_name:text domain_name:text""",
        "info_process": """guid:text nid>info_node ppid pid init fini start end command:text
            environment:json extdata:json""",
        "info_thread": """guid:text nid>info_node ppid pid>info_process tid name:text start end
            extdata:json""",
        "info_agent": f"""{_OWNER} type:text absolute_index logical_index type_index uuid name:text
            model_name:text vendor_name:text product_name:text user_name:text extdata:json""",
        "info_queue": f"{_OWNER} name:text extdata:json",
        "info_stream": f"{_OWNER} name:text extdata:json",
        "info_pmc": f"""{_OWNER} agent_id>info_agent target_arch:text event_code instance_id
            name:text symbol:text description:text long_description:text component:text units:text
            value_type:text block:text expression:text is_constant is_derived extdata:json""",
        "info_code_object": f"""{_OWNER} agent_id>info_agent uri:text load_base load_size load_delta
            storage_type:text extdata:json""",
        "info_kernel_symbol": f"""{_OWNER} code_object_id>info_code_object kernel_name:text
            display_name:text kernel_object kernarg_segment_size kernarg_segment_alignment
            group_segment_size private_segment_size sgpr_count arch_vgpr_count accum_vgpr_count
            extdata:json""",
        "track": f"{_THREAD} name_id>string extdata:json",
        "event": """guid:text category_id>string stack_id parent_stack_id correlation_id
            call_stack:json line_info:json extdata:json""",
        "arg": "guid:text event_id>event position type:text name:text value:text extdata:json",
        "pmc_event": "guid:text event_id>event pmc_id>info_pmc value:real extdata:json",
        "region": f"{_THREAD} start end name_id>string {_EVENT}",
        "sample": f"guid:text track_id>track timestamp {_EVENT}",
        "kernel_dispatch": f"""{_THREAD} agent_id>info_agent kernel_id>info_kernel_symbol
            dispatch_id {_LANE} start end private_segment_size group_segment_size
            workgroup_size_x workgroup_size_y workgroup_size_z grid_size_x grid_size_y grid_size_z
            region_name_id>string {_EVENT}""",
        "memory_copy": f"""{_THREAD} start end name_id>string dst_agent_id>info_agent dst_address
            src_agent_id>info_agent src_address size {_LANE} region_name_id>string {_EVENT}""",
        "memory_allocate": f"""{_THREAD} agent_id>info_agent type:text level:text start end address
            size {_LANE} {_EVENT}""",
    }.items()
}


def quoted_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quoted_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
