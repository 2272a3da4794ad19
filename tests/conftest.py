import signal
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

import gpuconv
from gpuconv.gpu import open_device
from gpuconv.gpu.dawn import with_matrix_cores


@pytest.fixture(params=["direct", "staged"])
def device(request):
    """The default adapter under each schedule, whichever it would pick for itself."""
    return open_device(schedule=request.param)


@pytest.fixture
def matrix_cores():
    """Mesa 26 emulates them, and Mesa 22 does not."""
    if not with_matrix_cores(open_device().adapter):
        pytest.skip("needs the extra 'matrix', and an adapter with matrix cores")
    return open_device(schedule="matrix")


@pytest.fixture(params=["staged", "matrix"])
def half_device(request):
    """One for each way of multiplying in 16 bits."""
    return (
        request.getfixturevalue("matrix_cores")
        if request.param == "matrix"
        else open_device(schedule="staged")
    )


@pytest.fixture
def no_display(monkeypatch):
    """macOS and Windows have one whatever the environment says."""
    monkeypatch.setattr("glfw.init", lambda: False)


@pytest.fixture
def symlink():
    """Make a link, or skip the test where the system refuses one."""

    def make(link, target):
        try:
            link.symlink_to(target, target_is_directory=(link.parent / target).is_dir())
        except (OSError, NotImplementedError) as error:
            pytest.skip(f"this system refuses links: {error}")
        # Wine may report success and make nothing.
        if not link.is_symlink():
            pytest.skip("this system makes no links")

    return make


@pytest.fixture(autouse=True, scope="session")
def _no_real_downloads(tmp_path_factory):
    """Data sets by name come from an empty local server, unless a test starts its own."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path_factory.mktemp("mirror"))
    with HTTPServer(("127.0.0.1", 0), handler) as server, pytest.MonkeyPatch.context() as patch:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        patch.setenv("GPUCONV_DATA_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        yield
        server.shutdown()


@pytest.fixture(autouse=True, scope="session")
def _ctrl_c_interrupts():
    """A shell starts background jobs with SIGINT ignored, and the tests of Ctrl-C need it."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def _untuned(tmp_path_factory, monkeypatch):
    """Tests neither use nor change what the user has tuned."""
    monkeypatch.setenv("GPUCONV_CACHE", str(tmp_path_factory.mktemp("cache")))


@pytest.fixture(autouse=True)
def _seeded():
    gpuconv.manual_seed(0)
