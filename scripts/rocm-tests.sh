#!/bin/sh
# rocm-tests.sh PREFIX [PYTEST_ARGUMENT...]: test wavetap on the ROCm in PREFIX and an AMD GPU.
#
# Builds wavetap into .venv first. PREFIX needs hipcc, rocprofv3 and rocprofiler-sdk. If it holds
# only include/, our ABI declarations are checked against that and the other tests skip.
#
#   WAVETAP_TEST_ROCM_WRAPPER  a command to put before each GPU program, such as an emulator
#   WAVETAP_TEST_ROCM_ARCH     the architecture to compile for (default: native)
#   WAVETAP_TEST_DECODER       the directory of AMD's thread-trace decoder, if not in PREFIX
#   WAVETAP_TEST_ATT_CODE      a directory with the code objects of each published thread trace
#   WAVETAP_SAVE_CAPTURES      tests/fixtures/rocm_emulated renews the captures that CI reads
set -eu

if [ ! -d "${1:-}/include/rocprofiler-sdk" ]; then
  echo "usage: $0 PREFIX [PYTEST_ARGUMENT...], where PREFIX has include/rocprofiler-sdk" >&2
  exit 2
fi
WAVETAP_TEST_ROCM=$(cd "$1" && pwd)
export WAVETAP_TEST_ROCM
shift
cd "$(dirname "$0")/.."
make -s install .venv/.dev
exec .venv/bin/pytest -m rocm -rsP tests "$@"
