#!/bin/sh
# gpu-tests.sh [WHEEL_DIRECTORY] [PYTEST_ARGUMENT...]: run the tests that need an NVIDIA GPU.
#
# Uses the `python` on PATH, which needs PyTorch, Triton, pytest-xdist and wavetap, and nvcc. Those
# in tests/cuda_hardware also need ncu, nvdisasm and permission to read counters. On a machine with
# no network, WHEEL_DIRECTORY holds wavetap's wheel and those of its missing dependencies.
# A wheel of nvidia-cuda-cupti-cu12 there, or WAVETAP_TEST_CUPTI12, adds a run with that CUPTI.
# WAVETAP_SAVE_CAPTURES=tests/fixtures/cuda renews the captures that the other tests read.
# WAVETAP_TEST_ONLY=tests/cuda_hardware runs just those files or folders, one test at a time.
set -eu
cd "$(dirname "$0")/.."

if [ -d "${1:-}" ]; then
  site=${TMPDIR:-/tmp}/wavetap-gpu-site
  python -m pip install -q --no-index --no-deps --upgrade --target "$site" "$1"/*.whl
  shift
  export PYTHONPATH="$site"
  if [ -d "$site/nvidia/cuda_cupti" ]; then
    # Moved off the import path, where the other runs could find it.
    rm -rf "$site/cuda12" && mv "$site/nvidia" "$site/cuda12"
    export WAVETAP_TEST_CUPTI12="$site/cuda12/cuda_cupti/lib/libcupti.so.12"
  fi
fi
# By file, where the others in a folder import tools that a GPU's machine need not have.
if [ -n "${WAVETAP_TEST_ONLY:-}" ]; then
  exec python -m pytest -m gpu $WAVETAP_TEST_ONLY "$@"
fi
python -m pytest -m gpu tests/cuda/test_cuda.py tests/discovery/test_discovery_gpu.py tests/attribution/test_attribution_gpu.py "$@" &
python -m pytest -m gpu tests/control tests/survival tests/attribution/test_serving_gpu.py \
  -n "$(($(nproc) / 2 + 1))" "$@" || failed=1
wait $! || failed=1
# Alone: another program on the GPU would be a finding of its own.
python -m pytest -m gpu tests/analysis/test_planted_problems.py tests/analysis/test_real_jobs.py "$@" || failed=1
# Last and alone: counters see all work on the GPU, and one process at a time may read them.
python -m pytest -m gpu tests/diff/*_gpu.py tests/cuda_hardware "$@" && [ -z "${failed:-}" ]
