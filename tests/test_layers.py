"""The direction of imports, also of those inside functions and under TYPE_CHECKING."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name

from support import ROOT

# Each may import from itself and from the rows above, but not from its neighbours in a row.
LAYERS = [
    ["_core.base"],
    ["_core.model"],
    ["_core.probes"],
    ["_core.host"],
    ["_core.detection"],
    ["_core.handles", "_core.__init__"],
    ["_system", "plugin", "driver", "papi"],
    ["_queries"],
    ["_formats"],
    ["_placement", "_conformance", "testing"],
    ["cluster", "_public"],
    ["_output", "__init__"],
    ["_cli"],
    ["__main__"],
]
DEPTH = {name: depth for depth, row in enumerate(LAYERS) for name in row}


def layer_of(module):
    return next(name for name in DEPTH if f"{module}.".startswith(f"sysdetect.{name}."))


def imports_within(package):
    """For each file of a package, the modules that it imports. A package's own is `__init__`."""
    files = {".".join(p.relative_to(package.parent).with_suffix("").parts): p for p in package.rglob("*.py")}

    def module_of(*candidates):
        names = (name for candidate in candidates for name in (candidate, f"{candidate}.__init__"))
        return next((name for name in names if name in files), candidates[-1])

    graph = {name: set() for name in files}
    for name, path in files.items():
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                graph[name] |= {module_of(alias.name) for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                base = resolve_name("." * node.level + (node.module or ""), name.rpartition(".")[0])
                graph[name] |= {module_of(f"{base}.{alias.name}", base) for alias in node.names}
    return graph


def test_the_package_imports_upwards_only_and_without_a_cycle():
    graph = imports_within(ROOT / "sysdetect")
    # The methods of `System` are the doors to the layers below it, which each imports at its first call.
    top = ast.parse((ROOT / "sysdetect/_system.py").read_text()).body
    at_import = {f"sysdetect.{node.module}" for node in top if isinstance(node, ast.ImportFrom)}
    graph["sysdetect._system"] &= at_import
    wrong = []
    for name, imported in graph.items():
        for other in imported:
            assert not other.startswith(("sysdetect_", "_sysdetect")), f"{name} imports a plugin"
            if other.startswith("sysdetect."):
                own, its = layer_of(name), layer_of(other)
                if own != its and DEPTH[its] >= DEPTH[own]:
                    wrong.append(f"{name} imports {other}")
    assert wrong == []
    TopologicalSorter(graph).prepare()


def test_plugins_import_only_public_names_and_without_a_cycle():
    for package in [*ROOT.glob("plugins/*/sysdetect_*"), *ROOT.glob("examples/*/sysdetect_*")]:
        graph = imports_within(package)
        foreign = {name for names in graph.values() for name in names - graph.keys() if "sysdetect" in name}
        assert {"sysdetect"} <= foreign <= {"sysdetect", "sysdetect.plugin", "sysdetect.driver"}
        assert (package / "py.typed").exists()
        TopologicalSorter(graph).prepare()
