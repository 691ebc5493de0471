"""A plugin's exception, however odd, as a status."""

import contextlib
import re
import threading

from .._base.errors import Mismatch
from .._model.status import Advice, Shortage, Status, Unavailable

# A newer plugin fails at its first new name or argument, before it can state its interface.
_NEWER = (
    r"(Plugin|attr|Host\.\w+)(?:\(\) got an unexpected keyword argument| has no attribute) ('\w+')"
    r"|cannot import name ('\w+') from '(sysdetect(?:\.\w+)?)'"
)


def as_unavailable(error: BaseException) -> Unavailable:
    """Turn an exception into a status of plain text, so that none of the plugin's code runs later."""
    # Without threads, plugins run in the caller's, and there this is the user's Ctrl-C.
    if type(error) is KeyboardInterrupt and threading.current_thread() is threading.main_thread():
        raise error
    name = type.__dict__["__name__"].__get__(type(error))  # Past a metaclass of the plugin's.
    with contextlib.suppress(BaseException):
        if isinstance(error, Unavailable):
            return Unavailable(error.status, *Advice.of(error.reason, error.next_step))
        if shortage := Shortage.from_error(error):
            return shortage
        text = Advice.of(error).reason
        if isinstance(error, TypeError | ImportError) and (match := re.match(_NEWER, text)):
            lacking = f"{match[3]} of {match[4]}" if match[3] else f"{match[2]} of {match[1]}"
            reason = f"the plugin uses {lacking}, which this sysdetect does not have"
            return Unavailable(Status.FAILED, reason, "upgrade sysdetect")
        if isinstance(error, Mismatch):
            return Unavailable(Status.FAILED, f"the plugin gave a value of the wrong type: {text}")
        if text:
            return Unavailable(Status.FAILED, f"the plugin raised {name}: {text}")
    return Unavailable(Status.FAILED, f"the plugin raised {name}")
