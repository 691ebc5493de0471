"""Files below a root, however they are linked."""

import errno
import os
from pathlib import Path

import pytest
from hypothesis import given, settings, strategies as st

from support import python, trees
from sysdetect._core.host.tree import Tree
from sysdetect.testing import detect_with

paths = st.lists(st.sampled_from(["a", "b", "x", "y", "."]), min_size=1, max_size=4).map("/".join)


@settings(max_examples=60)
@given(st.dictionaries(st.sampled_from(["x", "y", "a/x", "a/b/y"]), paths), st.lists(paths, max_size=5))
def test_a_path_leads_where_the_kernel_would_lead(tmp_path_factory, links, asked):
    root = tmp_path_factory.mktemp("links")
    (root / "sys/a/b").mkdir(parents=True)
    for link, target in links.items():
        (root / "sys" / link).symlink_to("../" * link.count("/") + target)
    tree = Tree(root)
    for path in asked:
        if os.path.exists(f"{root}/sys/{path}"):
            assert f"{root}{tree.resolve(f'/sys/{path}')}" == os.path.realpath(f"{root}/sys/{path}")


@pytest.mark.parametrize("is_listed_first", [True, False])
@pytest.mark.parametrize("target", ["absolute", "relative"])
def test_no_link_leads_out_of_a_folder_that_is_known(tmp_path, target, is_listed_first):
    (outside := tmp_path / "outside").mkdir()
    (outside / "secret").write_text("secret")
    (root := tmp_path / "root").joinpath("sys/a").mkdir(parents=True)
    (root / "sys/a/link").symlink_to(outside if target == "absolute" else "../../../outside")
    tree = Tree(root)
    assert tree.list("/sys/a", "") == ["link"] if is_listed_first else tree.exists("/sys/a")
    assert not tree.exists("/sys/a/link")
    assert all(tree.exists("/sys/a" + "/.." * count) for count in (1, 2, 3))
    for path in ("/sys/a/link/secret", "/sys/a/../../../outside/secret"):
        with pytest.raises(FileNotFoundError):
            tree.read(path)


def test_on_this_machine_the_kernel_follows_the_links(tmp_path, monkeypatch):
    (tmp_path / "folder").mkdir()
    (tmp_path / "folder/file").write_text("text")
    (tmp_path / "link").symlink_to("folder")
    monkeypatch.chdir(tmp_path)
    tree, link = Tree(), f"{tmp_path}/link"
    assert (tree.read(f"{link}/file"), tree.list(link, ""), tree.links) == (b"text", ["file"], {})
    assert tree.real_path(f"{link}/file") == str((tmp_path / "folder/file").resolve())
    assert not tree.exists("link/file")


@pytest.mark.parametrize("size", [447, 448, 449, 4096])
def test_a_long_file_of_sysfs_is_read_whole(tree, size):
    assert Tree(tree({"/sys/file": "x" * size})).read("/sys/file").strip() == b"x" * size


@pytest.mark.parametrize(
    "links",
    [
        {"/proc/meminfo": "meminfo"},
        {"/proc/meminfo": "a/" * 2040},
        {"/proc/meminfo": "l0", **{f"/proc/l{n}": f"l{n + 1}/../l{n + 1}/../l{n + 1}" for n in range(35)}},
    ],
    ids=["loop", "long", "doubling"],
)
def test_a_bad_link_costs_only_its_own_file(links):
    handle = detect_with("sysdetect_cpu", trees.server() | {name: Path(to) for name, to in links.items()})
    assert (handle.devices[0].thread_count, handle.devices[0].socket_count) == (16, 2)
    assert all("/proc/meminfo" in problem for problem in handle.problems)


@pytest.mark.parametrize("closed", [[""], ["sys", "proc"]])
def test_an_unreadable_sysroot_is_called_so(tree, closed):
    root = tree(trees.server())
    code = """if True:
        import os, sys
        from sysdetect import InputError, detect
        os.chdir(sys.argv[1])
        os.chmod(".", 0o755)
        for name in sys.argv[2:]:
            os.chmod(name or ".", 0)
        if os.getuid() == 0:
            os.setuid(54321)
        try:
            detect(sysroot=".")
        except InputError as error:
            print(error)
    """
    output = python(code, root, *closed).stdout
    for name in closed:
        (root / name).chmod(0o755)
    assert output == f"the sysroot '.' is unreadable: {os.strerror(errno.EACCES)}\n"
