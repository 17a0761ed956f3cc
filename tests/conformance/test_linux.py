"""Our TCP against Linux's: its recorded timings, and the running kernel."""

import json
import os
import shutil
import subprocess
import sys
from hashlib import sha256

import pytest

import experiments
from experiments.studies.linux_tcp import cases
from tests.conformance.kernel_peer import FROM_KERNEL, FROM_US
from tests.support import ROOT

pytestmark = pytest.mark.conformance


def test_the_recorded_cases_are_within_tolerance(tmp_path):
    found = cases(experiments.run("linux-tcp", quick=True, jobs=1, out=tmp_path).table)
    assert len(found) == 146
    assert found["within"].mean() >= 0.95


def can_make_a_namespace():
    tools = sys.platform == "linux" and shutil.which("unshare") and shutil.which("ip")
    probe = ["unshare", "--net", "ip", "tuntap", "add", "mode", "tun"]
    return tools and os.geteuid() == 0 and not subprocess.run(probe, capture_output=True).returncode


@pytest.mark.parametrize(
    ("version", "role"), [("4", "client"), ("4", "server"), ("4", "cookie"), ("6", "client")]
)
def test_data_crosses_both_ways_with_the_kernel_through_loss(version, role):
    if not can_make_a_namespace():
        pytest.skip("needs root, unshare and ip, for a TUN device in a network namespace")
    command = ["unshare", "--net", sys.executable, "-m", "tests.conformance.kernel_peer"]
    report = json.loads(subprocess.check_output([*command, version, role], cwd=ROOT, timeout=90))
    assert report["we got"] == sha256(FROM_KERNEL).hexdigest()
    assert report["kernel got"] == sha256(FROM_US).hexdigest()
    assert report["closed cleanly"] and report["lost"] and report["retransmissions"]
    assert ("tcp: SYN cookies sent" in report) == (role == "cookie")
