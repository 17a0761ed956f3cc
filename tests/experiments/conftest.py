import shlex
import sys

import pytest

from experiments.cli import main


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
