"""Making a loader open just the drivers that we choose. It reads its variables once, at its first call."""

import contextlib
import os
import threading
from collections.abc import Iterator, Mapping, Sequence

# The environment is the whole process's.
_LOCK = threading.Lock()


def make_narrowing_variables(drivers: Sequence[str]) -> dict[str, str]:
    """Variables that need no file. ocl-icd 2.3.1 ignores OCL_ICD_FILENAMES, and opens only the first."""
    return {
        "OCL_ICD_VENDORS": drivers[0],
        "OCL_ICD_FILENAMES": ":".join(drivers),
        # pyopencl's loader adds the drivers under this folder, and older builds crash if it is unset.
        "PYOPENCL_HOME": os.devnull,
    }


@contextlib.contextmanager
def only_drivers(drivers: Sequence[str]) -> Iterator[None]:
    """Narrow a loader that starts within the block, by a folder of .icd files, which every loader reads."""
    import tempfile

    with _LOCK, contextlib.ExitStack() as stack:
        variables: dict[str, str | None] = {**make_narrowing_variables(drivers)}
        with contextlib.suppress(OSError):  # Nothing is writable in some containers.
            folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="sysdetect-"))
            for number, driver in enumerate(drivers):
                with open(f"{folder}/{number:03}.icd", "wb") as file:
                    file.write(os.fsencode(driver) + b"\n")
            # Older releases of Khronos's loader put no slash between the folder and a file's name.
            variables |= {"OCL_ICD_VENDORS": f"{folder}/", "OCL_ICD_FILENAMES": None}
        stack.callback(_set, {name: os.environ.get(name) for name in variables})
        _set(variables)
        yield


def _set(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
