"""The public names."""

import pickle

import sysdetect
from support import DATA, python


def test_importing_loads_nothing_and_the_names_still_show():
    code = """if True:
        import sys
        before = set(sys.modules)
        import sysdetect
        print(*set(sys.modules) - before)
        assert {"detect", "Cpu"} <= set(dir(sysdetect)) & set(sysdetect.__all__)
        assert not hasattr(sysdetect, "nonesuch")
    """
    assert [name for name in python(code).stdout.split() if not name.startswith("sysdetect")] == []


def test_a_pickle_opens_in_a_process_that_has_used_no_name(tmp_path):
    system = sysdetect.load(DATA / "format-1/three-runtimes.json")
    (tmp_path / "p").write_bytes(pickle.dumps(system))
    code = "import pickle, sys; print(pickle.load(open(sys.argv[1], 'rb')).fingerprint)"
    assert python(code, tmp_path / "p").stdout == f"{system.fingerprint}\n"
