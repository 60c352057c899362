import gzip
import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import numpy as np
import pytest
from support import require_shared_path, run_cli

from cellnet.data import mnist


@pytest.fixture
def serve_mirror(monkeypatch):
    """A function that serves a directory on the loopback interface as the second mirror. The first gives 404."""
    servers = []
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def start_server(directory):
        servers.append(HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=directory)))
        threading.Thread(target=servers[-1].serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{servers[-1].server_port}/"
        monkeypatch.setattr(mnist, "MIRRORS", (url + "missing/", url))

    yield start_server
    for server in servers:
        server.shutdown()
        server.server_close()


def test_bundled_test_set_has_published_checksum():
    header = np.array([2051, 10_000, 28, 28], ">i4").tobytes()
    digest = hashlib.sha256(header + mnist.load_test_set()[0].tobytes()).hexdigest()
    assert digest == "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7"


@pytest.mark.slow
def test_load_training_set_caches_download(serve_mirror, monkeypatch):
    serve_mirror(require_shared_path("data/mnist"))
    images, labels = mnist.load_training_set("mnist")
    monkeypatch.setattr(mnist, "MIRRORS", ())
    assert images.shape == (60_000, 28, 28)
    assert np.array_equal(mnist.load_training_set("mnist")[1], labels)
    small_images, small_labels = mnist.load_training_set("mnist-small")
    assert np.array_equal(small_images, images[:10_000]) and np.array_equal(small_labels, labels[:10_000])


@pytest.mark.slow
def test_failed_download_reports_causes_and_alternatives(serve_mirror, working_directory):
    (working_directory / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(b"something else"))
    (working_directory / "net.cellnet").write_text("input 784\ndense 10 softmax\ntrain data=mnist")
    serve_mirror(working_directory)
    message = run_cli("train", "net.cellnet", status=2).stderr
    for expected_message in "HTTP status 404", "wrong checksum", "mnist-small", "CELLNET_DATA":
        assert expected_message in message
    assert not (working_directory / "data").exists()
