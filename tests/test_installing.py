"""Each way of docs/install.md, beside an index on which a stranger has published our names."""

import os
import re
import shutil
import sys
import zipfile

import pytest

import sysdetect
from support import BIN, ROOT, committed_source, program, recording, run

pytestmark = pytest.mark.installs

RECIPES = re.findall(r"^```text\n(.*?)^```", (ROOT / "docs/install.md").read_text(), re.MULTILINE | re.DOTALL)
NAMES = ["sysdetect", *(f"sysdetect-{folder.name}" for folder in (ROOT / "plugins").iterdir())]


def publish(index, name, version):
    """A wheel that installs, and holds nothing."""
    stem, info = f"{name.replace('-', '_')}-{version}", {"RECORD": ""}
    info["METADATA"] = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    info["WHEEL"] = "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    (index / name).mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(index / name / f"{stem}-py3-none-any.whl", "w") as wheel:
        for file, text in info.items():
            wheel.writestr(f"{stem}.dist-info/{file}", text)
    with open(index / name / "index.html", "a") as page:
        page.write(f'<a href="{stem}-py3-none-any.whl">{stem}-py3-none-any.whl</a>\n')


@pytest.fixture
def shell(tmp_path):
    """Runs commands in a clone, with a new virtual environment active."""
    for name in NAMES:
        for version in ("9.0", sysdetect.__version__):
            publish(tmp_path / "index", name, version)
    shutil.copytree(committed_source(), tmp_path / "clone")
    run(sys.executable, "-m", "venv", "--without-pip", tmp_path / "env")
    (tools := tmp_path / "tools").mkdir()
    for name in ("uv", "pipx"):
        (tools / name).symlink_to(program(name, "the tools group"))
    hidden = ("PYTHONPATH", "UV_PROJECT_ENVIRONMENT", "UV_RUN_RECURSION_DEPTH")
    variables = {name: value for name, value in os.environ.items() if name not in hidden}
    folders = [folder for folder in os.environ["PATH"].split(":") if folder != str(BIN)]
    variables |= {"PATH": ":".join([f"{tmp_path}/env/bin", f"{tmp_path}/bin", str(tools), *folders])}
    variables |= {"VIRTUAL_ENV": f"{tmp_path}/env", "URL": f"file://{committed_source()}"}
    variables |= {"UV_TOOL_DIR": f"{tmp_path}/uv", "PIPX_HOME": f"{tmp_path}/pipx", "PIP_NO_COMPILE": "0"}
    variables |= dict.fromkeys(("UV_TOOL_BIN_DIR", "PIPX_BIN_DIR", "PIPX_MAN_DIR"), f"{tmp_path}/bin")
    variables |= {"UV_PYTHON": f"{tmp_path}/env/bin/python", "PIPX_DEFAULT_BACKEND": "pip"}
    for name in ("PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL"):
        variables[name] = f"file://{tmp_path}/index {os.environ.get(name, '')}".strip()
    preamble = f"""
        pip() {{ {sys.executable} -m pip --python {tmp_path}/env "$@"; }}
        uvx() {{ uv tool run "$@"; }}
    """

    def run_commands(commands, cwd=tmp_path / "clone"):
        return run("bash", "-ec", preamble + commands, cwd=cwd, env=variables).stdout

    return run_commands


@pytest.mark.parametrize("installer", ["pip", "uv pip"])
def test_a_bare_name_would_get_the_strangers_package(installer, shell, tmp_path):
    assert "sysdetect-cuda==9.0" in shell(f"{installer} install sysdetect-cuda; pip freeze", cwd=tmp_path)


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.partition("\n")[0])
def test_each_way_gives_our_packages_and_outlives_the_clone(recipe, shell, tmp_path):
    shell(recipe)
    shutil.rmtree(tmp_path / "clone")
    command = recipe.strip() if recipe.startswith("uvx") else "sysdetect"
    rows = [line.split() for line in shell(f"{command} plugins", cwd=tmp_path).splitlines()[1:]]
    expected = 1 + recipe.count("subdirectory") if "subdirectory" in recipe else len(NAMES) - 1
    assert [(row[2], row[-1]) for row in rows] == [(sysdetect.__version__, "loaded")] * expected


@pytest.mark.parametrize(
    ("recipe", "command"),
    [
        ("uv pip install .", "sysdetect"),
        ('uv pip install "git+$URL"', "sysdetect"),
        ("python -m ensurepip; uv build --all-packages --wheel; pip install dist/sysdetect-*", "sysdetect"),
        ('uv tool install "git+$URL"', "sysdetect"),
        ('pipx install "git+$URL"', "sysdetect"),
        ("true", 'uvx --from "git+$URL" sysdetect'),
    ],
)
def test_the_printed_advice_installs_our_plugin(recipe, command, shell):
    shell(recipe)
    report = shell(f"{command} --sysroot {recording('cuda', 'h200')} doctor")
    advice = re.search(r"install the cuda plugin:\n +(.*)", report)[1]
    listing = shell(f"{advice} plugins" if "uvx" in command else f"{advice}; {command} plugins")
    assert re.search(rf"sysdetect-cuda {sysdetect.__version__} .* loaded", listing)
