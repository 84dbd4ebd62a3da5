"""With this folder on PYTHONPATH, every Python process takes the pretend device for its GPU.

That includes Ray's workers. torch is imported only by those that would import it anyway.
"""

import os
import sys
from importlib.machinery import PathFinder


def _pretend_device(devices):
    from pretend_device import DEVICE

    devices.count_gpus = lambda: int(os.environ.get("CUDA_VISIBLE_DEVICES") != "")
    devices.gpu = lambda number: DEVICE
    devices.free_bytes = lambda device: int(os.environ.get("PRETEND_FREE_BYTES", 8 * 2**30))


def _pretend_driver(hardware):
    hardware._GPU_DRIVERS = (__file__,)


_PATCHES = {
    "gnnformer.training.devices": _pretend_device,
    "nas.execution.resources": _pretend_driver,
}


class _Patcher(PathFinder):
    @classmethod
    def find_spec(cls, name, path=None, target=None):
        if name not in _PATCHES:
            return None
        spec = super().find_spec(name, path, target)
        run = spec.loader.exec_module
        spec.loader.exec_module = lambda module: (run(module), _PATCHES[name](module))
        return spec


sys.meta_path.insert(0, _Patcher)
