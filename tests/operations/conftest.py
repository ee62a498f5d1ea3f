import pytest

from operations.machine import Machine
from support import run


@pytest.fixture
def machine(native, tmp_path):
    return Machine(native, tmp_path)


@pytest.fixture
def command(native):
    return lambda *words, **more: run(native.bin / "stickymalloc", *words, **more)
