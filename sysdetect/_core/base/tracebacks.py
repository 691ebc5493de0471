"""Where in a plugin an exception came from. A probe imports this too, so it imports little."""

import os
import sys

_NOT_THE_PLUGINS = {"sysdetect", "pluggy", "attr", "attrs", "cattrs", "__main__", *sys.stdlib_module_names}


def place_of(error: BaseException) -> str:
    """Name the innermost line of the package that we called, as in ` (acme/_probe.py:12, in ask)`."""
    package, place, step = None, "", error.__traceback__
    while step:
        code, module = step.tb_frame.f_code, str(step.tb_frame.f_globals.get("__name__"))
        top = module.partition(".")[0]
        if package is None and top not in _NOT_THE_PLUGINS and not top.startswith("_frozen"):
            package = top
        if top == package:
            # Only from the package on, as the folders above may name the user.
            depth = module.count(".") + (2 if code.co_filename.endswith("__init__.py") else 1)
            file = "/".join(code.co_filename.split(os.sep)[-depth:])
            place = f" ({file}:{step.tb_lineno}, in {code.co_name})"
        step = step.tb_next
    return place


def traceback_of(error: BaseException) -> str:
    try:
        import traceback

        return "".join(traceback.format_exception(error)).rstrip()[-20_000:]
    except Exception:  # The exception's own methods may raise, and the process may be out of descriptors.
        return ""
