"""Nothing leaves the machine. System calls are watched, so native libraries count too."""

import os
import re
import shutil
import socket
import subprocess
import sys

import pytest
from safetensors.torch import save_file

from histobridge.models.networks.encoders import ResNetEncoder
from tests.helpers import annotated_slide, disc

WORK = """
import os, histobridge
histobridge.import_xml("slides", "study")
histobridge.train("study", "model", steps=2, encoder_weights="weights.safetensors", device="cpu")
histobridge.segment("slides", "model", "results", exports=["qupath", "imagescope"], device="cpu")
histobridge.write_report("results")
histobridge.review("results")
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
"""


@pytest.fixture
def attempts(tmp_path):
    """Run Python code, refuse whatever it sends or connects, and list what it tried."""
    if not shutil.which("strace"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("strace is missing")
    (home := tmp_path / "home").mkdir()
    own = {
        name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))
    }
    own.pop("CI", None)  # libraries may keep quiet where they see this
    calls = "connect,sendto,sendmsg,sendmmsg"
    watch = (
        "strace",
        "-f",
        "-o",
        "calls",
        "-e",
        f"trace={calls}",
        "-e",
        f"inject={calls}:error=EPERM",
    )

    def run(code):
        command = [*watch, "--seccomp-bpf", sys.executable, "-c", code]
        subprocess.run(command, cwd=tmp_path, env=own | {"HOME": str(home)}, check=True)
        return re.findall(r".*AF_INET.*", (tmp_path / "calls").read_text())

    return run


def test_the_watch_sees_a_connection(attempts):
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert attempts(f"import socket; socket.socket().connect_ex({server.getsockname()})")


def test_the_whole_loop_opens_no_connection(attempts, tmp_path):
    annotated_slide(tmp_path / "slides/a.tif", *(("A", disc(x, 99, 20)) for x in (40, 150, 260)))
    save_file(ResNetEncoder(3).state_dict(), tmp_path / "weights.safetensors")
    assert attempts(WORK) == []
    # ONNX Runtime would keep an id and unsent events in the user's folder.
    assert not [path for path in (tmp_path / "home").rglob("*") if "onnx" in str(path).lower()]
