import pytest
import torch


def pytest_addoption(parser):
    parser.addoption("--cuda", action="store_true", help="also run on the GPU, and fail without one")


def pytest_configure(config):
    if config.getoption("cuda") and not torch.cuda.is_available():
        raise pytest.UsageError(f"--cuda needs a GPU, and torch {torch.__version__} finds none")


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        devices = ["cpu", "cuda"] if metafunc.config.getoption("cuda") else ["cpu"]
        metafunc.parametrize("device", devices, indirect=True)


def pytest_ignore_collect(collection_path, config):
    return True if collection_path.name == "test_cuda.py" and not config.getoption("cuda") else None


@pytest.fixture
def device(request):
    """On CUDA, tests run on a stream that is not the default, so that work queued on any other shows."""
    torch.manual_seed(0)
    if request.param == "cpu":
        yield torch.device("cpu")
        return
    with torch.cuda.stream(torch.cuda.Stream()):
        yield torch.device("cuda", torch.cuda.current_device())
    torch.cuda.synchronize()
