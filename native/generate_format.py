"""generate_format.py SCHEMA HEADER: write the capture format as C++."""

import runpy
import sys
from pathlib import Path
from typing import Any

C_TYPES = {
    "u2": ("uint16_t", 2),
    "u4": ("uint32_t", 4),
    "u8": ("uint64_t", 8),
    "i4": ("int32_t", 4),
    "i8": ("int64_t", 8),
    "f8": ("double", 8),
    "S1": ("char", 1),
    "text": ("TextId", 4),
}


def constant_name(name: str) -> str:
    return "k" + name.title().replace("_", "")


def struct(layout: Any, kind: int | None = None) -> list[str]:
    lines = [f"struct {layout.name} {{"]
    if kind is not None:
        lines.append(f"  static constexpr uint16_t kKind = {kind};")
    size = 0
    for name, type_code, count in layout.members():
        c_type, width = C_TYPES[type_code]
        lines.append(f"  {c_type} {name}{f'[{count}]' if count else ''};")
        size += width * (count or 1)
    return [*lines, "};", f'static_assert(sizeof({layout.name}) == {size}, "padded");']


def header(schema: dict[str, Any]) -> str:
    lines = [
        "// Generated from src/wavetap/schema/capture.py.",
        "#pragma once",
        "#include <cstdint>",
        "namespace wavetap::format {",
        "using TextId = uint32_t;",
        f"constexpr int kKindCount = {len(schema['RECORDS'])};",
        f"enum class Loss {{ {', '.join(map(constant_name, schema['LOSSES']))} }};",
    ]
    for name, value in schema["CONSTANTS"].items():
        declared = "int32_t" if value < 0 else "uint32_t" if value < 2**32 else "uint64_t"
        lines.append(f"constexpr {declared} {constant_name(name)} = {value:#x};")
    for name in ("FILE_HEADER", "CHUNK_HEADER", "CONTROL", "TRACE_CHUNK"):
        lines += struct(schema[name])
    for kind, layout in enumerate(schema["RECORDS"]):
        lines += struct(layout, kind)
    return "\n".join([*lines, "}", ""])


if __name__ == "__main__":
    Path(sys.argv[2]).write_text(header(runpy.run_path(sys.argv[1])))
