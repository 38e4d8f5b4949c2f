"""Reads rocprofv3's CSV and JSON files. docs/rocprofv3-files.md says what each can tell."""

from wavetap.readers.reader import Format
from wavetap.readers.rocprofv3 import csv_header, csv_set, json_file

JSON = Format("*_results.json", json_file.recognises, json_file.read, precedence=2)
CSV = Format(
    "*_kernel_trace.csv",
    csv_header.recognises,
    csv_set.read,
    precedence=3,
    set_of=csv_set.set_of,
)
