"""The wavetap command, with two more tables and a reader of them: a line is an event."""

import sys
import types

from wavetap.schema.tables import CALL, Role, declare

declare("decodes", Role.WORK, "frames:i8", "video_decode")
declare("file_reads", Role.SPAN, "path:text")


def read(reading):
    from wavetap.readers.importer import ImportedProcess

    process = ImportedProcess(reading)
    process.facts["pid"] = 7

    def add(table, row):
        process.add_columns(table, {name: [value] for name, value in row.items()})

    for link, line in enumerate(reading.path.read_text().splitlines()[1:], start=1):
        name, *numbers = line.split()
        launch, start, end = map(int, numbers)
        host = {"start_ns": launch, "end_ns": launch + 10, "tid": 7, "kind": CALL}
        add("regions", host | {"name": "submit", "category": "codec", "correlation_id": link})
        add("file_reads", host | {"name": "read", "category": "file", "path": name, "tid": 8})
        work = {"name": name, "start_ns": start, "end_ns": end, "correlation_id": link}
        add("decodes", work | {"frames": link, "device": 0, "stream": 1})
    process.finish()


def main():
    from wavetap.cli.main import main
    from wavetap.readers.discovery import FORMATS
    from wavetap.readers.reader import Format

    decodes = Format("*.decodes", lambda path, head: head.startswith(b"decodes"), read)
    sys.modules["wavetap.readers.decodes"] = types.SimpleNamespace(FORMAT=decodes)
    FORMATS.append(("decodes", "FORMAT"))
    sys.exit(main())


main()
