"""The installed wheel: what it loads, what comes with it, and the examples that it runs."""

import re
import runpy
import shutil
import subprocess
import sys
from importlib.metadata import distribution
from pathlib import Path

import pytest

import phirisk

ROOT, PACKAGE = Path(__file__).parents[2], Path(phirisk.__file__).parent
OF_EVERY_SYSTEM = r"lib(c|dl|gcc_s|m|mvec|pthread|rt|stdc\+\+|z)\.so"


def output(*words: object) -> str:
    return subprocess.run(
        list(map(str, words)), check=True, stdout=subprocess.PIPE, text=True
    ).stdout


def libraries(file: Path) -> dict[str, Path]:
    found = re.findall(r"(\S+) => (\S+)", output("ldd", file))
    return {name: Path(path).resolve() for name, path in found}


@pytest.mark.parametrize("file", ["_binding.abi3.so", "bin/phirisk"])
def test_no_system_package_is_needed(file: str) -> None:
    loaded = libraries(PACKAGE / file)
    outside = [
        name for name, path in loaded.items() if PACKAGE.parent.resolve() not in path.parents
    ]
    assert any("openblas" in name for name in loaded)
    assert [name for name in outside if not re.match(OF_EVERY_SYSTEM, name)] == []


def test_licences_and_types_come_with_it() -> None:
    files = [str(file) for file in distribution("phirisk").files or []]
    for name in ("openblas", "lapacke", "csv", "jansson", "popt", "gomp", "LGPL"):
        assert any("/licenses/" in file and name in file for file in files), name
    assert "phirisk/py.typed" in files


def test_nvidias_wheels_are_found(tmp_path: Path) -> None:
    module = PACKAGE / "lib" / "libphirisk-cuda.so"
    if not module.exists():
        pytest.skip("the wheel was built without the CUDA toolkit")
    name, toolkits = next(item for item in libraries(module).items() if "libcublas." in item[0])
    major = int(name.rpartition(".")[2])
    wheels = tmp_path / "nvidia" / (f"cu{major}" if major >= 13 else "cublas") / "lib"
    for folder in (wheels, tmp_path / "phirisk" / "lib"):
        folder.mkdir(parents=True)
    (wheels / name).symlink_to(toolkits)
    copy = shutil.copy(module, tmp_path / "phirisk" / "lib")
    assert f"{name} => {tmp_path}" in output("env", "-u", "LD_LIBRARY_PATH", "ldd", copy)


def test_the_command_is_installed() -> None:
    assert phirisk.__version__ in output(Path(sys.executable).with_name("phirisk"), "--version")
    assert phirisk.__version__ == distribution("phirisk").version


def test_importing_loads_no_other_package() -> None:
    modules = output(sys.executable, "-c", "import phirisk, sys; print(*sys.modules)").split()
    assert not {"numpy", "scipy", "sklearn"} & set(modules)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_manuals_examples_run(
    page: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(
        r"^```python\n(.*?)^```", (ROOT / page).read_text(), re.DOTALL | re.MULTILINE
    )
    names: dict = {}
    exec("\n".join(blocks), names)
    assert names["model"].gap_ <= 1e-6


def test_the_probe_example() -> None:
    names = runpy.run_path(str(ROOT / "examples" / "linear_probe.py"))
    assert names["probe"].score(names["test"], names["test_digits"]) > 0.94
