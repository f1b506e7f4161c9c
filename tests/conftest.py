"""Fixtures that force each engine and each instruction set."""

import pytest

from kernfit import _core


@pytest.fixture(params=_core.ENGINES)
def engine(request):
    """Each engine in turn. A request that it does not support goes to the tree."""
    _core.force_engine(request.param)
    yield request.param
    _core.force_engine("")


@pytest.fixture(params=_core.instruction_sets())
def instruction_set(request):
    """Each instruction set that this CPU has."""
    _core.force_instruction_set(request.param)
    yield request.param
    _core.force_instruction_set("")
