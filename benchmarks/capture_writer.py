"""Writes generated events files, for benchmarks and tests."""

import struct
from pathlib import Path

import numpy as np

from wavetap.readers.capture.file import record_type
from wavetap.schema.capture import CHUNK_HEADER, CONSTANTS, FILE_HEADER, RECORDS, VERSION

BLOCK = CONSTANTS["block_bytes"]
KINDS = {layout.name: index for index, layout in enumerate(RECORDS)}
UNKNOWN = dict.fromkeys(["queue", "graph_exec", "graph_node", "kernel_id"], CONSTANTS["no_id"])


class CaptureWriter:
    def __init__(self, path: Path, pid: int = 100, host: str = "node") -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("wb")
        self._file.seek(BLOCK)
        self._texts: dict[tuple[str, int], int] = {}
        self.header = np.zeros((), record_type(FILE_HEADER))
        values = {"magic": CONSTANTS["file_magic"], "version": VERSION, "header_bytes": BLOCK}
        for name, value in (values | {"pid": pid, "host": host, "exit_ns": 1}).items():
            self.header[name] = value

    def __enter__(self) -> "CaptureWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        texts = bytearray()
        for (text, category), text_id in self._texts.items():
            data = text.encode()
            texts += (
                struct.pack("<4I", text_id, len(data), category, 0) + data + bytes(-len(data) % 4)
            )
        self.add_chunk(KINDS["Text"], 16, bytes(texts))
        self.header["file_bytes"] = self._file.tell()
        self._file.seek(0)
        self._file.write(self.header.tobytes())
        self._file.close()

    def text(self, text: str, category: str | None = None) -> int:
        key = (text, self.text(category) if category else 0)
        return self._texts.setdefault(key, len(self._texts) + 1)

    def add(self, kind: str, /, writer_tid: int = 100, **fields: object) -> int:
        """Each field is one value, or one for each record. Returns the first record's id."""
        first_id = self._file.tell() + record_type(CHUNK_HEADER).itemsize
        records = np.zeros(max(map(np.size, fields.values())), record_type(RECORDS[KINDS[kind]]))
        for name, values in (UNKNOWN | fields).items():
            if name in fields or name in records.dtype.names:
                records[name] = values
        per_chunk = (256 << 10) // records.itemsize - 3
        for first in range(0, len(records), per_chunk):
            data = records[first : first + per_chunk].tobytes()
            self.add_chunk(KINDS[kind], records.itemsize, data, writer_tid)
        return first_id

    def add_chunk(self, kind: int, record_bytes: int, data: bytes, tid: int = 100) -> None:
        header_type = record_type(CHUNK_HEADER)
        size = -(-(header_type.itemsize + len(data)) // BLOCK) * BLOCK
        header = (CONSTANTS["chunk_magic"], len(data), size, kind, record_bytes, tid, 0, b"")
        self._file.write((np.array(header, header_type).tobytes() + data).ljust(size, b"\0"))
