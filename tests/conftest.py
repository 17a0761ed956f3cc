import gc
import shlex
import sys

import pytest
from hypothesis import settings

from experiments.cli import main
from experiments.config import InputError
from experiments.contenders import NAMES, choose_protocol

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--protocol",
        action="append",
        metavar="NAME",
        help="run only the tests for every protocol, on this name or module:Class; repeatable",
    )
    parser.addoption("--fuzz", type=int, default=1, metavar="N", help="N times as many inputs")


def pytest_configure(config):
    try:
        config.option.protocol = [choose_protocol(name) for name in config.option.protocol or ()]
    except InputError as error:
        raise pytest.UsageError(error) from None
    config.addinivalue_line("markers", "every_protocol: runs once for each, as `protocol`")


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("every_protocol"):
        metafunc.parametrize("protocol", metafunc.config.getoption("protocol") or NAMES)


def pytest_collection_modifyitems(config, items):
    if config.getoption("protocol"):
        items[:] = [item for item in items if item.get_closest_marker("every_protocol")]


def pytest_collection_finish():
    gc.freeze()  # or each full collection goes through every library and every test


@pytest.fixture
def fuzz(request):
    return request.config.getoption("fuzz")


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs a command line in an empty folder. Returns its output, or its error if it must fail."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))

    def run(line, status=0):
        with pytest.raises(SystemExit) as exit_:
            main(shlex.split(line))
        out, err = capsys.readouterr()
        assert (exit_.value.code or 0) == status, err
        return err if status else out

    yield run
    for name, module in list(sys.modules.items()):  # plug-ins
        if str(getattr(module, "__dict__", {}).get("__file__")).startswith(str(tmp_path)):
            del sys.modules[name]
