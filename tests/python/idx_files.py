"""Image data for `sievegrad train`."""

import struct

import numpy as np


def write_idx_part(folder, part, images, labels):
    """Writes the "train" or "t10k" part of a data set of bytes, under MNIST's names."""
    for name, values in ("images-idx3", images), ("labels-idx1", labels):
        array = np.asarray(values, np.uint8)
        head = struct.pack(f">I{array.ndim}I", 0x800 + array.ndim, *array.shape)
        (folder / f"{part}-{name}-ubyte").write_bytes(head + array.tobytes())
