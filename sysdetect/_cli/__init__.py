"""The `sysdetect` command. It reads options and writes to streams, and leaves all else to the library."""

import os
import sys
from typing import NoReturn

import click

from ._main import main
from ._streams import failure_status, last_steps, take_over_streams

__all__ = ["main", "run"]


def run() -> NoReturn:
    try:
        take_over_streams()
        status = main(prog_name="sysdetect", standalone_mode=False) or 0
    except click.ClickException as error:
        error.show()
        status = error.exit_code
        if "cluster" in sys.argv:
            from ._cluster import end_job

            last_steps.append(end_job)
    except SystemExit as end:
        status = int(end.code or 0)
    except (KeyboardInterrupt, OSError) as error:
        status = failure_status(error)
    except Exception:
        sys.excepthook(*sys.exc_info())
        status = 2
    for step in last_steps:
        step(status)
    # An ordinary exit would wait for a plugin's threads, and run its exit handlers.
    os._exit(status)
