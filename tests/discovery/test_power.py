"""The launcher's samples of power, from a copy of the files that AMD's driver shows."""

import math
import time

from support.analyses import analysis_of
from support.simulated_programs import Program

from wavetap.devices import power
from wavetap.plan.plan import Plan
from wavetap.record import power_sampler


def sample(folder, monkeypatch, driver):
    monkeypatch.setattr(power, "_AMD_DRIVER", driver)
    monkeypatch.setattr(power, "_nvidia_gauges", dict)
    monkeypatch.setattr(power_sampler, "_DRIVERS", [folder])
    (folder / "1.events").touch()
    sampler = power_sampler.PowerSampler(folder, Plan([], ["power_samples"], folder))
    sampler.start()
    file, deadline = folder / "power.txt", time.monotonic() + 30
    while sampler._thread.is_alive() and not (file.exists() and file.read_text()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    sampler.close()
    return file


def test_amds_files_give_watts_megahertz_and_degrees(tmp_path, monkeypatch):
    (monitor := tmp_path / "amdgpu/0001:c1:00.0/hwmon/hwmon3").mkdir(parents=True)
    files = {"power1_input": 745e6, "power1_cap": 750e6, "freq1_input": 1.7e9, "temp2_input": 80e3}
    for name, value in files.items():
        (monitor / name).write_text(f"{int(value)}\n")
    _, _, gpu, *values = sample(tmp_path, monkeypatch, tmp_path / "amdgpu").read_text().split()[:10]
    assert gpu == f"1:{0xC100}" and list(map(float, values[:6])) == [745, 1700, 80, 1, 0, 750]
    assert math.isnan(float(values[6]))


def test_without_a_source_there_is_no_file_and_no_word(tmp_path, monkeypatch, capfd):
    assert not sample(tmp_path, monkeypatch, tmp_path / "absent").exists()
    assert capfd.readouterr() == ("", "")
    program = Program()
    program.train()
    assert analysis_of(program.write(tmp_path / "run", 1)).processes[0].devices[0].power is None
