"""Fixtures for the tests that compile CUDA."""

import gc
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest

from genlib.kernels import Request, build, builder, load
from genlib.kernels.toolkit import find_toolkit
from genlib.support.diagnostics import Failure


@pytest.fixture(scope="session")
def toolkit():
    pytest.importorskip("elftools")
    pytest.importorskip("tqdm")
    pytest.importorskip("cuda.pathfinder")
    try:
        found = find_toolkit()
    except Failure as failure:
        pytest.skip(failure.message)
    if not found.host_compiler:
        pytest.skip("needs gcc")
    return found


@pytest.fixture
def project(toolkit, tmp_path, monkeypatch):
    """An empty current folder, and an empty cache."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    folder = tmp_path / "project"
    folder.mkdir()
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def with_nvrtc(toolkit):
    if not toolkit.nvrtc:
        pytest.skip("needs NVRTC")


@pytest.fixture(params=["nvrtc", "nvcc"])
def compiler(request, toolkit, monkeypatch):
    """Runs a test twice, each time as on a machine where only one compiler works."""
    if request.param == "nvrtc":
        request.getfixturevalue("with_nvrtc")
    lacking = "host_compiler" if request.param == "nvrtc" else "nvrtc"
    monkeypatch.setattr(
        builder, "find_toolkit", lambda: replace(toolkit, **{lacking: None})
    )
    return request.param


@pytest.fixture
def build_files(project):
    """Writes files and builds the `.cu` ones. One string stands for `k.cu`."""

    def write_and_build(files, archs=("sm_80", "compute_80"), **settings):
        files = {"k.cu": files} if isinstance(files, str) else files
        for name, text in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(text.encode() if isinstance(text, str) else text)
        sources = tuple(Path(name) for name in files if name.endswith(".cu"))
        return build(Request(sources, archs, **settings))

    return write_and_build


@pytest.fixture(scope="session")
def load_once(toolkit, tmp_path_factory):
    """`load`, with a cache that is the session's own."""
    folder = str(tmp_path_factory.mktemp("cache"))

    @cache
    def load_with_cache(*paths, **settings):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("XDG_CACHE_HOME", folder)
            return load(*paths, **settings)

    return load_with_cache


@pytest.fixture
def launching(driver, monkeypatch):
    """What the stand-in learns for launchers. It stays until all is released."""
    from kernels.launch_model import LaunchModel

    from cu._core.lifetime.release import settle

    model = LaunchModel(driver)
    model.install(monkeypatch)
    driver.launches.clear()
    yield model
    gc.collect()
    settle()


@pytest.fixture
def kernels(request, load_once):
    """The module of `launched.cu`: for the GPU, or as PTX, which the stand-in reads."""
    source = Path(__file__).with_name("launched.cu")
    if request.node.get_closest_marker("gpu"):
        return load_once(source)
    request.getfixturevalue("launching")
    return load_once(source, archs="compute_80")
