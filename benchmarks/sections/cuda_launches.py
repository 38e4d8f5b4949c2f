"""What recording costs a CUDA launch, beside a client that only counts.

Needs an NVIDIA GPU, nvcc, and CUPTI's wheel.
"""

import shutil
from pathlib import Path

import nvidia
from harness import NATIVE, PROGRAMS, Absent, Settings, medians, recorded, reported, run, verdict

import wavetap


def build_counting_client(directory: Path) -> Path:
    wheel = next(
        p
        for root in nvidia.__path__
        if (p := Path(root, "cu13")).joinpath("include/cupti.h").exists()
    )
    client = directory / "counting_client.so"
    sources = [PROGRAMS / "counting_client.cpp", NATIVE / "core/work_calls.cpp"]
    linking = [f"-L{wheel}/lib", "-l:libcupti.so.13", "-Xlinker", f"-rpath={wheel}/lib"]
    run(
        "nvcc",
        "-O2",
        "-std=c++17",
        "-shared",
        "-Xcompiler",
        "-fPIC",
        "-cudart=none",
        f"-I{NATIVE}",
        f"-I{wheel}/include",
        *sources,
        *linking,
        "-o",
        client,
    )
    return client


def main(settings: Settings) -> None:
    if not (shutil.which("nvcc") and Path("/dev/nvidiactl").exists()):
        raise Absent("an NVIDIA GPU and nvcc")
    directory, rounds = settings.directory, settings.rounds or 3
    counting = ["env", f"CUDA_INJECTION64_PATH={build_counting_client(directory)}"]
    print("A storm of empty launches")
    storm = directory / "storm"
    run("nvcc", "-O2", "-arch=native", PROGRAMS / "launch_storm.cu", "-o", storm)
    cases = {
        "not recorded": lambda: reported(run(storm)),
        "counting client": lambda: reported(run(*counting, storm)),
        "wavetap, before a pause": lambda: recorded(directory, storm, options=["-P", "0:600:1"]),
        "wavetap": lambda: recorded(directory, storm),
    }
    times = medians(cases, rounds, "us a launch")
    tables = ["kernels", "regions", "device_events"]
    stored = wavetap.open(directory / "run.wavetap").sql(
        "SELECT " + " + ".join(f"(SELECT count(*) FROM {t})" for t in tables)
    )
    print(
        f"  records: {stored.fetchall()[0][0]:,} stored, "
        f"{reported(run(*counting, storm), 'RECORDS'):,.0f} counted"
    )
    verdict(
        "wavetap over the counting client", times["wavetap"] / times["counting client"], at_most=1.1
    )
