from experiments.harness.exchange import Exchange, Scenario
from experiments.workloads.request import Service
from netmodels.middleboxes.inspector import Transit
from protocols.ip.wire import TCP
from protocols.turbotls.wire import REFUSAL
from sim.capture import Capture
from tests.support import FAST


def test_ciphertext_that_begins_like_a_refusal_is_not_one():
    """The response to early data is cut in mid-record, so TCP's first byte may be any."""

    def run(byte):
        exchange = Exchange("turbotls", Scenario(FAST, "free", state="resumed"))
        exchange.service, capture = Service(b"?", bytes([byte]) * 30_000), Capture()
        outcome = exchange.run(capture)
        down = [Transit.decode(False, each.data) for each in capture.packets if not each.up]
        stream = b"".join(each.inner.payload for each in down if each.protocol == TCP)
        return outcome.status, stream[:1]

    _, (mask,) = run(0)
    assert run(mask ^ REFUSAL[0]) == ("ok", REFUSAL)
