import filecmp
import os
import shutil
import sys
from pathlib import Path

import pytest
from cuda_targets import Emulator, Gpu, build_emulator
from support import ROOT, SHARED

from armcuda.engines.cuda.engine import require_cuda

sys.path.append(str(ROOT / "benchmarks"))


def _copy_if_changed(source, copy):
    """With a new time, or the build would keep the object of a mutant."""
    if not Path(copy).exists() or not filecmp.cmp(source, copy, shallow=False):
        shutil.copyfile(source, copy)


@pytest.fixture(scope="session")
def emulator_folder(tmp_path_factory):
    """Holds a copy of the sources, which the mutation tests may change, and their build."""
    kept = os.environ.get("ARMCUDA_EMULATOR_DIR")
    folder = Path(kept) if kept else tmp_path_factory.mktemp("emulator")
    shutil.copytree(
        ROOT / "csrc", folder / "csrc", copy_function=_copy_if_changed, dirs_exist_ok=True
    )
    return folder


@pytest.fixture(scope="session")
def emulator(emulator_folder, tmp_path_factory):
    if shutil.which("g++") is None:
        pytest.skip("the emulator needs g++ and its AddressSanitizer")
    built = build_emulator(emulator_folder / "build", emulator_folder / "csrc")
    running = Emulator(shutil.copy(built, tmp_path_factory.mktemp("library")))
    yield running
    running.close()


@pytest.fixture(scope="session")
def gpu():
    try:
        require_cuda(Gpu.device, native=True)
    except RuntimeError as error:
        pytest.skip(f"needs a GPU: {error}")
    return Gpu()


@pytest.fixture(scope="session", params=["emulator", "gpu"])
def target(request):
    return request.getfixturevalue(request.param)


def _data_folder(variable, name):
    folder = Path(os.environ.get(variable, SHARED / name))
    if not folder.is_dir():
        pytest.skip(f"needs {folder}, which is not part of the repository, or {variable}")
    return folder


@pytest.fixture(scope="session")
def authors_folder():
    return _data_folder("ARMCUDA_AUTHORS_DIR", "arm-net")


@pytest.fixture(scope="session")
def models_folder():
    return _data_folder("ARMCUDA_MODELS_DIR", "models")


def pytest_itemcollected(item):
    """Lets `-k` choose tests by these fixtures."""
    wanted = {"emulator", "authors_folder", "models_folder"}
    item.extra_keyword_matches.update(wanted.intersection(item.fixturenames))
