"""The public surface, and its types."""

import pickle
import sys

import pytest

import sysdetect
from support import DATA, ROOT, program, python, run


@pytest.mark.installs
@pytest.mark.parametrize("checker", ["mypy", "pyright"])
def test_static_types(checker, tmp_path, monkeypatch):
    monkeypatch.setenv("PYRIGHT_PYTHON_IGNORE_WARNINGS", "1")  # Or it looks for a newer release.
    options = {"mypy": ["--strict", "--cache-dir", tmp_path], "pyright": ["--pythonpath", sys.executable]}
    output = run(
        program(checker, "the tools group"), *options[checker], "tests/static_types.py", cwd=ROOT
    ).stdout
    assert output.startswith(("Success", "0 errors"))


def test_importing_loads_nothing_and_the_names_still_show():
    code = """if True:
        import sys
        before = set(sys.modules)
        import sysdetect
        assert {"detect", "Cpu"} <= set(dir(sysdetect))
        assert not hasattr(sysdetect, "nonesuch")
        print(*set(sys.modules) - before)
    """
    assert [name for name in python(code).stdout.split() if not name.startswith("sysdetect")] == []


def test_a_pickle_opens_in_a_process_that_has_used_no_name(tmp_path):
    system = sysdetect.load(DATA / "format-1/three-runtimes.json")
    (tmp_path / "p").write_bytes(pickle.dumps(system))
    code = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')).fingerprint)"
    assert python(code, tmp_path / "p").stdout == f"{system.fingerprint}\n"
