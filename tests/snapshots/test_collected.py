"""Snapshots as they are really collected."""

import gzip
import io
import json
import lzma
from decimal import Decimal
from itertools import zip_longest

import pytest
from hypothesis import given, settings, strategies as st

import sysdetect
from support import COMMAND, DATA, cli, run
from support.plugins import detector
from support.systems import with_cpu
from sysdetect._formats.snapshots.collected import Reader
from sysdetect._formats.snapshots.document import to_json
from sysdetect._formats.snapshots.files import read_all
from sysdetect.cluster import from_files

SAMPLE = DATA / "format-1/hybrid-container.json"
TEXT = SAMPLE.read_text()
BANNER = "Welcome to Ubuntu\n * Documentation: {none}\nWarning: Permanently added 'n01'\n\n"


def prefixed(prefix, text=TEXT):
    return "".join(prefix + line for line in text.splitlines(keepends=True))


def interleaved(*texts):
    return "".join(
        line for row in zip_longest(*(t.splitlines(True) for t in texts), fillvalue="") for line in row
    )


@pytest.mark.parametrize(
    "data",
    [
        prefixed("n01.example-1: "),
        prefixed(" 7: "),
        prefixed("[0] "),
        prefixed("[1,0]<stdout>:"),
        BANNER + TEXT,
        (BANNER + TEXT + "Connection to n01 closed.\n").replace("\n", "\r\n"),
        BANNER + prefixed("n01: ", BANNER + TEXT),
        BANNER + json.dumps(json.loads(TEXT), sort_keys=True),
        (BANNER + TEXT).encode("utf-16"),
        b"caf\xe9\n\x1b[0m" + TEXT.encode() + b"caf\xe9\n",
        "mesg: ttyname failed\nmotd: welcome\n" + prefixed("n01: "),
        gzip.compress(prefixed("0: ").encode()),
    ],
    ids=range(12),
)
def test_each_form_loads_the_same(tmp_path, data):
    (tmp_path / "s").write_bytes(data if isinstance(data, bytes) else data.encode())
    assert sysdetect.load(tmp_path / "s") == sysdetect.load(SAMPLE)


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (b"bash: sysdetect: command not found\n", "not JSON .* 'bash: sysdetect: command not found'"),
        (gzip.compress(TEXT.encode())[:-20], "the gzip data is cut"),
        (gzip.compress(b" " * (65 << 20), 1), "limit of 64 MiB"),
        (lzma.compress(b"{}"), "not JSON"),
        (lzma.decompress((DATA / "h200.tar.xz").read_bytes()), "not JSON"),
        ((TEXT + TEXT).encode(), "several snapshots; `sysdetect cluster`"),
        ((prefixed("a: ") + prefixed("b: ")).encode(), "several nodes' lines, each with its prefix"),
        (prefixed("n01: ", TEXT[:500]).encode(), "with the prefix n01: the JSON ends early"),
        (with_cpu(name="x").encode().replace(b'"x"', b'"\xe9"'), "not UTF-8"),
        (b"Welcome\n" + gzip.compress(b"{}"), "not JSON"),
        (f"{'-' * 16}\nn[1-3]\n{'-' * 16}\n{TEXT}".encode(), "dshbak -c"),
    ],
    ids=range(11),
)
def test_the_rest_is_refused_with_its_cause(tmp_path, data, words):
    (tmp_path / "s").write_bytes(data)
    with pytest.raises(sysdetect.InputError, match=words):
        sysdetect.load(tmp_path / "s")


def test_standard_input():
    assert run(*COMMAND, "--from", "-", "get", "cpu.count", input=TEXT).stdout == "1\n"
    assert run(*COMMAND, "diff", SAMPLE, "-", input=TEXT).stdout == ""
    assert "Alike  2 nodes: n[1-2]" in run(*COMMAND, "cluster", "-", input=two_nodes()).stdout
    assert "standard input: it is empty" in cli("--from", "-", status=2).stderr


def two_nodes():
    return interleaved(*(prefixed(f"{name}: ", with_cpu() + "\n") for name in ("n1", "n2")))


def test_one_file_of_pdsh_output_is_a_cluster(tmp_path):
    texts = {f"n{n}": json.dumps(json.loads(with_cpu(stepping=n // 3)), indent=1) + "\n" for n in (1, 2, 3)}
    texts |= {"n4": "bash: sysdetect: command not found\n", "n5": texts["n1"][:40] + "\n"}
    texts["pdsh@head"] = "n4: ssh exited with exit code 127\nn6: connect: No route to host\n"
    (tmp_path / "all").write_text(interleaved(*(prefixed(f"{name}: ", text) for name, text in texts.items())))
    report = from_files([tmp_path / "all"])
    assert [group.nodes for group in report.groups] == [("n1", "n2"), ("n3",)]
    reasons = {failure.node: failure.reason for failure in report.failures}
    assert sorted(reasons) == ["n4", "n5", "n6"]
    assert "command not found" in reasons["n4"]
    assert "No route to host" in reasons["n6"]


@pytest.mark.parametrize(
    ("line", "nodes"),
    [
        ("srun: error: n03: task 2: Killed", ["n03"]),
        ("srun: error: Node failure on gpu7", ["gpu7"]),
        ("root@gpu7: Permission denied (publickey).", ["gpu7"]),
        ("Connection reset by 192.0.2.7 port 22", ["192.0.2.7"]),
        ("Connection to n1 closed.", []),
        ("note: out of memory", ["note"]),
        ("n9: ", ["n9"]),
        ("clush: n[3-4] (2): exited with exit code 255", ["n[3-4]"]),
        ("Atlas: bash: sysdetect: command not found", ["Atlas"]),
        ("ssh: connect to host n02 port 22: No route to host", ["n02"]),
        ("srun: job 7 queued and waiting for resources", []),
    ],
)
def test_a_node_that_gave_nothing_is_never_lost(tmp_path, line, nodes):
    (tmp_path / "all").write_text(f"{line}\n{two_nodes()}")
    assert [failure.node for failure in from_files([tmp_path / "all"]).failures] == nodes


def test_a_cut_snapshot_costs_only_itself(tmp_path):
    (tmp_path / "all").write_text(TEXT + TEXT[: TEXT.index("\n", 300) + 1] + TEXT + TEXT)
    report = from_files([tmp_path / "all"])
    assert (len(report.groups[0].nodes), len(report.failures)) == (3, 1)


def test_snapshots_one_after_another_are_nodes_too(tmp_path):
    (tmp_path / "all").write_text(TEXT + BANNER + TEXT)
    (group,) = from_files([tmp_path / "all"]).groups
    assert len(set(group.nodes)) == 2


@given(st.dictionaries(st.from_regex(r"[a-z]{1,3}[0-9]{1,3}", fullmatch=True), st.text(), min_size=1))
def test_any_nodes_come_apart_again(values):
    documents = {label: {"format": 1, "text": text} for label, text in values.items()}
    texts = [prefixed(f"{label}: ", json.dumps(d, indent=1) + "\n") for label, d in documents.items()]
    assert {
        found.label: found.document
        for found in Reader("utf-8", str).find(interleaved(*texts).splitlines(True))
    } == documents


@given(
    st.lists(st.sampled_from([b"{", b'"format"', b"}", b"\n", b"a: ", b":1", b"\0"]) | st.binary(max_size=3))
)
def test_any_bytes_give_a_document_or_a_reason(parts):
    found = list(read_all(io.BytesIO(b"".join(parts)), [], 15))
    assert found
    assert all(item.error is None or item.document is None for item in found)


def snapshot(host, stepping=0, indent=1):
    document = json.loads(with_cpu(stepping=stepping)) | {"host": {"hostname": host}}
    return json.dumps(document, indent=indent) + "\n"


NOISE = [
    "",
    " ",
    "\t",
    "\x1b(B\x1b[m",
    "\x1b]0;title\x07",
    "Last login {tty\n",
    "} 100%\n",
    "caf\xe9 {}\n",
    "$ ",
]
PARTS = st.tuples(
    st.sampled_from(["", "", "n{}: ", " {}: ", "[{}] "]),
    st.sampled_from(NOISE),
    st.sampled_from([None, 0, 2]),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.booleans(),
    st.sampled_from([None] * 6 + ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32", "gzip"]),
)


@settings(max_examples=300)
@given(st.lists(PARTS, min_size=2, max_size=4), st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"]))
def test_every_node_is_counted_or_the_file_is_refused(tmp_path_factory, parts, usual):
    data = b""
    for number, (prefix, noise, indent, line_end, has_last_end, encoding) in enumerate(parts):
        text = prefixed(prefix.format(number), noise + snapshot(f"h{number}", number, indent))
        text = (text if has_last_end else text[:-1]).replace("\n", line_end)
        data += gzip.compress(text.encode()) if encoding == "gzip" else text.encode(encoding or usual)
    (path := tmp_path_factory.getbasetemp() / "joined").write_bytes(data)
    report = from_files([path])
    nodes = sorted(node for group in report.groups for node in group.nodes)
    assert report.failures or nodes == [f"h{number}" for number in range(len(parts))]
    if all(encoding is None and has_last_end for *_, has_last_end, encoding in parts):
        assert not report.failures


def test_what_is_passed_over_is_told(tmp_path):
    (tmp_path / "all").write_text(
        f"Welcome\n{snapshot('a', indent=None)}Welcome\n{snapshot('b', indent=None)}"
    )
    result = cli("cluster", tmp_path / "all")
    assert result.stderr == f"sysdetect: skipped lines 1,3 of {tmp_path}/all: Welcome\n"


@pytest.mark.parametrize(
    ("tasks", "groups", "word"),
    [
        ([("a", 0), ("b", 1), ("b", 1), ("b", 1), ("c", 0)], [2, 1], "Majority"),
        ([("a", 0), ("a", 1)], [1, 1], "Group"),
        ([(None, 0), (None, 0), ("a", 1), ("b", 1)], [2, 2], "Group"),
    ],
)
def test_the_tasks_of_a_host_are_one_node_if_they_agree(tmp_path, tasks, groups, word):
    (path := tmp_path / "all").write_text(
        "".join(prefixed(f"[{n}] ", snapshot(*t)) for n, t in enumerate(tasks))
    )
    report = from_files([path])
    assert ([len(group.nodes) for group in report.groups], report.has_majority) == (
        groups,
        word == "Majority",
    )
    assert cli("cluster", path, status=1).stdout.splitlines()[2].startswith(word)


def test_nodes_that_pdsh_tells_apart_stay_apart(tmp_path):
    (tmp_path / "all").write_text(
        "".join(prefixed(f"{name}: ", snapshot("localhost")) for name in ("n1", "n2"))
    )
    assert from_files([tmp_path / "all"]).groups[0].nodes == ("n1", "n2")


def as_javascript(digits):
    """It prints the shortest digits that give the same double, padded with zeros."""
    return int(Decimal(repr(float(digits))))


@pytest.mark.parametrize(
    "rounded", [as_javascript, lambda text: float(text) if len(text) > 16 else int(text)]
)
def test_rounded_ids_are_restored(tmp_path, plugin, rounded):
    plugin("box", detector("return [Widget(size=2**64 - 59), Widget(size=2**60 + 1)]"))
    own = sysdetect.detect("box")
    for system in (own, sysdetect.load(DATA / "format-1/three-runtimes.json")):
        old = (DATA / "format-1/three-runtimes.json").read_text()
        text = to_json(own) if system is own else old
        (tmp_path / "s").write_text(changed := json.dumps(json.loads(text, parse_int=rounded)))
        assert json.loads(changed) != json.loads(text)
        assert to_json(sysdetect.load(tmp_path / "s")) == to_json(system)
