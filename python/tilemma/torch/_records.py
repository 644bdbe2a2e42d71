"""The fields of encoded weights as separate tensors, for formats that store them so."""

import torch
from torch import Tensor
from torch.nn.functional import pad

from .._arrays import DTYPE_NAMES
from .._encoding import Encoding
from ._codes import Codes, count_blocks


def scales_of(codes: Codes) -> Tensor:
    """Outputs x groups. e8m0 stays uint8."""
    encoding = Encoding(codes.encoding)
    dtype = getattr(torch, DTYPE_NAMES.get(encoding.scale, "uint8"))
    start = encoding.layout(*codes.shape[::-1]).scales
    size = count_blocks(codes.inputs, encoding.group) * dtype.itemsize
    return codes.elements[:, start : start + size].clone().view(dtype)


def split(codes: Codes) -> tuple[Tensor, Tensor, Tensor]:
    """The codes, which have 4 or 8 bits, as a byte each; their scales; and their zero points."""
    encoding, scales = Encoding(codes.encoding), scales_of(codes)
    layout = encoding.layout(*codes.shape[::-1])
    values = codes.elements[:, : layout.scales]
    if encoding.code_bits == 4:
        runs = values.unflatten(1, (-1, 16))
        values = torch.cat([runs & 15, runs >> 4], 2).flatten(1)
    zeros = codes.elements[:, layout.zeros : layout.zeros + scales.shape[1]]
    if not encoding.has_zeros:
        zeros = values.new_full(scales.shape, encoding.zero_point)
    return values[:, : codes.inputs], scales, zeros


def pack(values: Tensor, bits: int, word_bytes: int) -> Tensor:
    """Rows of bytes, low nibble first, which zeros pad to whole words."""
    values = pad(values, (0, -values.shape[1] % (word_bytes * 8 // bits)))
    packed = values if bits == 8 else values[:, ::2] | values[:, 1::2] << 4
    return packed.clone(memory_format=torch.contiguous_format)
