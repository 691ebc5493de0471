"""How a package was installed, and the command that adds one of our plugins in the same way.

Our packages are on no index, where anyone could publish their names. So a command names a path or a URL.
"""

import contextlib
import json
import re
import shlex
import sys
from importlib.metadata import Distribution, PackageNotFoundError, distribution
from pathlib import Path
from typing import NamedTuple


class Origin(NamedTuple):
    """A git URL with its commit, or a local folder or wheel."""

    git_url: str | None = None
    path: Path | None = None
    is_editable: bool = False


def normalised(name: str) -> str:
    """Spell a package's name as installers compare it."""
    return re.sub(r"[-_.]+", "-", name).lower()


def origin_of(package: Distribution) -> Origin:
    """Read what an installer has recorded in direct_url.json."""
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
        record = json.loads(package.read_text("direct_url.json") or "{}")
        if "vcs_info" in record:
            return Origin(git_url=f"git+{record['url']}@{record['vcs_info']['commit_id']}")
        if record["url"].startswith("file:"):
            from urllib.parse import urlsplit
            from urllib.request import url2pathname

            path = Path(url2pathname(urlsplit(record["url"]).path))
            return Origin(path=path, is_editable=bool(record.get("dir_info", {}).get("editable")))
    return Origin()


def how_to_install(type_name: str) -> str:
    """Advise on a missing plugin. The advice ends in its command."""
    origin, installer = Origin(), ""
    with contextlib.suppress(PackageNotFoundError, OSError, ValueError):
        core = distribution("sysdetect")
        origin, installer = origin_of(core), (core.read_text("INSTALLER") or "").strip()
    folder = f"plugins/{type_name.replace('_', '-')}"
    source = _source_of(type_name, folder, origin)
    where = "" if source else " in a clone of sysdetect's repository"
    words = _command_for(source or f"./{folder}", installer, origin)
    return f"install the {type_name} plugin{where}: `{_quoted(words)}`"


def _quoted(words: list[str]) -> str:
    if sys.platform == "win32":
        from subprocess import list2cmdline

        return list2cmdline(words)
    return shlex.join(words)


def _source_of(type_name: str, folder: str, core: Origin) -> str | None:
    if core.git_url:
        return f"{core.git_url}#subdirectory={folder}"
    if not core.path:
        return None
    wheel = core.path.parent / core.path.name.replace("sysdetect-", f"sysdetect_{type_name}-", 1)
    path = wheel if core.path.suffix == ".whl" and wheel != core.path else core.path / folder
    with contextlib.suppress(OSError):
        return str(path) if path.exists() else None
    return None


def _command_for(source: str, installer: str, core: Origin) -> list[str]:
    prefix = Path(sys.prefix)
    if (prefix / "pipx_metadata.json").exists():
        return ["pipx", "inject", "sysdetect", source]
    if installer != "uv":
        return [sys.executable, "-m", "pip", "install", source]
    # uv takes the extras from the same repository as the core.
    if core.git_url and (prefix / "uv-receipt.toml").exists():
        return ["uv", "tool", "install", f"sysdetect[all] @ {core.git_url}"]
    if core.git_url and prefix.resolve().parent.name.startswith("archive-"):  # An environment in uv's cache.
        return ["uvx", "--from", f"sysdetect[all] @ {core.git_url}", "sysdetect"]
    return ["uv", "pip", "install", "--python", sys.executable, source]
