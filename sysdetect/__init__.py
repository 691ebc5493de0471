"""Hardware detection behind one typed API. Its names load on first use, so importing it is nearly free."""

from ._core.base.forks import ForkDelay as _ForkDelay

TYPE_CHECKING = False  # Importing typing would cost more than all else here.
if TYPE_CHECKING:
    from ._public import *  # noqa: F403

    __version__: str
else:

    def __getattr__(name: str) -> object:
        with _ForkDelay():
            _import_apart(name)
        # Python asks here before it imports a submodule, and a probe must get `driver` alone.
        if name == "__all__" or not (name.startswith("_") or name == "driver"):
            # A plain import statement, which the tools that freeze applications can follow.
            with _ForkDelay():
                from . import _public

            public = {key: value for key, value in vars(_public).items() if not key.startswith("_")}
            globals().update(public, __all__=sorted(public))
        if name not in globals():
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return globals()[name]

    def _import_apart(name: str) -> None:
        if name == "__version__":
            from importlib.metadata import version

            globals()[name] = version(__name__)
        elif name == "papi":
            import sysdetect.papi
        elif name == "testing":
            import sysdetect.testing  # noqa: F401

    def __dir__() -> list[str]:
        return sorted({*__getattr__("__all__"), *globals()} - {"TYPE_CHECKING"})
