"""Makes the allocators retain freed memory during a pass, and release it afterwards."""

import ctypes
import platform

import numpy as np
import pyarrow as pa

SCRATCH_BYTES = 31 * 2**20  # just under glibc's maximum mmap threshold
_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def raise_mmap_threshold() -> None:
    """Allocate and free `SCRATCH_BYTES`, after which glibc reuses smaller blocks instead of mapping them anew."""
    np.empty(SCRATCH_BYTES, np.uint8)


def release_unused_memory() -> None:
    """Return free memory to the system. Each thread and Arrow have their own heap, which the next pass cannot reuse."""
    pa.default_memory_pool().release_unused()
    if _glibc:
        _glibc.malloc_trim(0)
