"""The direction of imports, also of those inside functions and under TYPE_CHECKING."""

import ast
from graphlib import TopologicalSorter
from importlib.util import resolve_name

from support import ROOT

# Each may import from itself and from the rows above, but not from its neighbours in a row.
LAYERS = [
    ["_base"],
    ["_model"],
    ["_probes"],
    ["_host", "_queries"],
    ["_detection", "_words"],
    ["_hwloc"],
    ["_snapshots", "_capture", "_conformance"],
    ["_system"],
    ["_placement"],
    ["_public", "plugin", "driver", "testing", "cluster"],
    ["__init__"],
    ["_output"],
    ["_cli"],
    ["__main__"],
]
DEPTH = {name: depth for depth, row in enumerate(LAYERS) for name in row}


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


def test_the_core_imports_upwards_only_and_without_a_cycle():
    graph = imports_within(ROOT / "sysdetect")
    wrong = []
    for name, imported in graph.items():
        for other in imported:
            assert not other.startswith(("sysdetect_", "_sysdetect")), f"{name} imports a plugin"
            if other.startswith("sysdetect."):
                own, its = name.split(".")[1], other.split(".")[1]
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
