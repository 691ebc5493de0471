"""Asking the dynamic loader."""

import ctypes
import os
import sys


def is_loaded(name: str) -> bool:
    """Whether this process has a shared library already. Asking loads nothing."""
    if sys.platform == "win32":
        return bool(ctypes.WinDLL("kernel32").GetModuleHandleW(name))
    try:
        ctypes.CDLL(name, os.RTLD_NOLOAD)
    except OSError:
        return False
    return True
