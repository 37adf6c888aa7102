"""Choosing where a network runs, without paying for torch's import on a machine with no GPU."""

import ctypes
import logging
import os
import re

from histobridge.errors import HistobridgeError, UsageError

log = logging.getLogger(__name__)


def choose_device(request: str = "auto") -> str:
    """Resolve auto, cpu, cuda or cuda:N to a torch device name, and say which it is."""
    request = request.strip().lower()
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", request):
        raise UsageError(f"`device` takes auto, cpu, cuda or cuda:N, not '{request}'.")
    if request.startswith("cuda") or (request == "auto" and _driver_sees_gpu()):
        import torch

        # torchrun gives each process its own GPU.
        index = int(request.partition(":")[2] or os.environ.get("LOCAL_RANK", "0"))
        if torch.cuda.is_available() and index < torch.cuda.device_count():
            log.info("Device: cuda:%d (%s)", index, torch.cuda.get_device_name(index))
            return f"cuda:{index}"
        fix = "Install a CUDA build of torch that suits the driver"
        if request != "auto":
            raise HistobridgeError(
                f"torch cannot use the device '{request}'. {fix}, or use `device=\"cpu\"`."
            )
        log.warning("A GPU is present, but torch %s cannot use it. %s.", torch.__version__, fix)
    log.info("Device: cpu")
    return "cpu"


def _driver_sees_gpu() -> bool:
    try:
        driver = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    except OSError:
        return False
    count = ctypes.c_int()
    return (
        not (driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))) and count.value > 0
    )
