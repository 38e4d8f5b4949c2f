import pytest
from support import planted_job as job
from support.browser import chromium
from support.driven import build_gpu_program


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture(scope="session")
def gpu(tmp_path_factory):
    return build_gpu_program("stand_in", tmp_path_factory.mktemp("gpu"))


@pytest.fixture(scope="module")
def capture(tmp_path_factory):
    return job.write_planted_job(tmp_path_factory.mktemp("job") / "<u>job.wavetap")
