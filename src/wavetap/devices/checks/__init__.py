"""What `wavetap doctor` looks at: libraries, versions, permissions and clashes."""

import os
from pathlib import Path

from wavetap.common.rocm_installs import find_installs
from wavetap.devices.checks.amd import amd_checks
from wavetap.devices.checks.clashes import clash_checks
from wavetap.devices.checks.diagnosis import Diagnosis
from wavetap.devices.checks.machine import collector_check, gpu_check
from wavetap.devices.checks.nvidia import nvidia_checks


def run_checks(rocm_root: Path | None) -> list[Diagnosis]:
    amd_gpus, amd = amd_checks(find_installs(rocm_root), sdk_is_wanted=rocm_root is not None)
    nvidia_gpus, nvidia = nvidia_checks()
    gpus = gpu_check([*amd_gpus, *nvidia_gpus])
    return [collector_check(), gpus, *amd, *nvidia, *clash_checks(os.environ)]
