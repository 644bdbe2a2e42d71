"""Arrays that claim to be on a ROCm device, for the stand-in HIP, whose memory is the host's."""

import ctypes
import sys
from types import SimpleNamespace

import numpy as np

ROCM = 10

capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)
new_capsule = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
)(("PyCapsule_New", ctypes.pythonapi))


class Array:
    """A DLPack producer, with this module as its library. It records the streams it is given."""

    def __init__(self, values, device=0, kind=ROCM):
        self.values, self.dtype, self.device, self.kind = values, values.dtype, device, kind
        self.streams = []

    def __dlpack_device__(self):
        return self.kind, self.device

    def __dlpack__(self, stream=None, max_version=None):
        self.streams.append(stream)
        capsule = self.values.__dlpack__()
        place = capsule_pointer(capsule, b"dltensor") + ctypes.sizeof(ctypes.c_void_p)
        (ctypes.c_int32 * 2).from_address(place)[:] = self.__dlpack_device__()
        return capsule


def empty(shape, dtype, device):
    return Array(np.empty(shape, dtype), device)


class Tensor(Array):
    """What the package asks of a PyTorch tensor, on a build for ROCm."""

    __torch_dispatch__ = None
    is_cuda, is_cpu, is_nested, requires_grad, layout = True, False, False, False, "torch.strided"

    def __init__(self, values, device):
        super().__init__(values, device)
        self.shape, self.itemsize = values.shape, values.itemsize
        self.stride = lambda: tuple(step // values.itemsize for step in values.strides)
        self.numel, self.nbytes = lambda: values.size, lambda: values.nbytes
        self.data_ptr, self.get_device = lambda: values.ctypes.data, lambda: device
        self.is_neg = self.storage_offset = lambda: 0
        self.untyped_storage = lambda: self

    def new_empty(self, *shape, dtype):
        return type(self)(np.empty(shape, dtype), self.device)

    def new_zeros(self, shape, dtype):
        return type(self)(np.zeros(shape, dtype), self.device)

    def __getitem__(self, index):
        return type(self)(self.values[index], self.device)

    def view(self, dtype):
        return type(self)(self.values.view(dtype), self.device)

    def swapaxes(self, *axes):
        return type(self)(self.values.swapaxes(*axes), self.device)


def stream_of(device):
    return 70 + device


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, ctypes.c_void_p)
def view(tensor, result):
    tensor.capsule = tensor.__dlpack__()
    ctypes.memmove(result, capsule_pointer(tensor.capsule, b"dltensor"), 48)
    return 0


@ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int32, ctypes.c_int32, ctypes.POINTER(ctypes.c_void_p))
def current_stream(kind, device, result):
    result[0] = stream_of(device) if kind == ROCM else None
    return 0


# Version 1.2, and four fields that the package does not use.
EXCHANGE = (ctypes.c_void_p * 7)(
    1 | 2 << 32,
    0,
    0,
    0,
    0,
    *(ctypes.cast(each, ctypes.c_void_p) for each in (view, current_stream)),
)
EXCHANGE_NAME = b"dlpack_exchange_api"


class NewerTensor(Tensor):
    """With the table of C functions that PyTorch has had since 2.10."""

    __dlpack_c_exchange_api__ = new_capsule(ctypes.addressof(EXCHANGE), EXCHANGE_NAME, None)


def install_torch():
    quiet = ["_is_tracing", "_len_torch_dispatch_stack", "_is_torch_function_mode_enabled"]
    sys.modules["torch"] = SimpleNamespace(
        Tensor=Tensor,
        float32=np.dtype(np.float32),
        int8=np.dtype(np.int8),
        uint8=np.dtype(np.uint8),
        version=SimpleNamespace(hip="7.0"),
        cuda=SimpleNamespace(current_stream=lambda at: SimpleNamespace(cuda_stream=stream_of(at))),
        is_grad_enabled=lambda: False,
        autograd=SimpleNamespace(forward_ad=SimpleNamespace(_current_level=-1)),
        _C=SimpleNamespace(**dict.fromkeys(quiet, bool)),
    )
