"""against_tracelens.py DIRECTORY: our operations beside those in TraceLens's published tables.

DIRECTORY is `tests/traces` of a copy of AMD-AGI/TraceLens. Both count the whole of each trace.
"""

import csv
import sys
from contextlib import closing
from pathlib import Path

from wavetap.analysis.scratch import make_table
from wavetap.analysis.work.formulas import Family, family_of
from wavetap.analysis.work.operators import operator_times
from wavetap.readers import read_inputs

TABLES = {Family.PRODUCT: "GEMM", Family.ATTENTION: "SDPA_", Family.CONVOLUTION: "CONV_"}


def published(folder: Path, prefix: str) -> float:
    csv.field_size_limit(1 << 30)
    rows = (row for path in folder.glob(f"{prefix}*.csv") for row in csv.DictReader(path.open()))
    return sum(1e9 * float(row["GFLOPS_first"] or 0) * int(row["name_count"]) for row in rows)


def main(directory: Path) -> None:
    for path in sorted(directory.glob("*/*.json.gz")):
        name = path.name.removesuffix(".json.gz")
        for folder in path.parent.glob(f"{name}*_perf_report_csvs"):
            with closing(read_inputs([str(path)])) as store:
                whole = {"process": [0], "from_ns": [0], "to_ns": [1 << 62]}
                found = operator_times(store, make_table(store, "whole", whole), {}, {}, {})
            rows = [row for own in found.values() for row in own]
            for family, prefix in TABLES.items():
                ours = sum(row.flops or 0 for row in rows if family_of(row.operator) == family)
                if theirs := published(folder, prefix):
                    print(f"{ours / theirs:8.4f}  {family:12} {path.relative_to(directory)}")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
