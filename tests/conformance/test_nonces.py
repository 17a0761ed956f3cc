"""No key meets one nonce with two messages. Every trial of test_hostile.py is watched as well."""

from dataclasses import replace

import pytest

from experiments.conformance.check import ConformanceCheck
from experiments.conformance.hostile import HostileTrial
from netmodels.delay import Duplication, Reordering
from netmodels.loss import RandomLoss
from netmodels.middleboxes import MIDDLEBOXES
from protocols.minimalt.session import Session
from protocols.quic.spaces import Space
from protocols.runtime import MS
from protocols.tcpcrypt import schedule
from protocols.tcpcrypt.rfc.frames import Direction
from protocols.tls import records
from protocols.tls.schedule import expand_label
from protocols.tls.v12.records import Gcm
from protocols.tls.wire import Message, frame
from tests.conformance.ciphers import watching_nonces
from tests.support import FAST, trial_of

FAULTS = (RandomLoss(0.04), Duplication(0.2), Reordering(0.1, 150 * MS))
LOSSY = FAST.with_faults(FAULTS, FAULTS)


def watched(protocol, path=LOSSY, each_tick=None, **keys):
    with watching_nonces() as watch:
        run = ConformanceCheck(protocol, HostileTrial(*trial_of(path, **keys)))
        for tick in range(1, 12) if each_tick else ():
            run.network.clock.call_at(tick * 170 * MS, each_tick, run)
        problems = run.problems()
    return watch, run, problems


@pytest.mark.every_protocol
@pytest.mark.parametrize("box", ["attacker-replay", "block-udp", "drop-syn-data"])
def test_through_loss_resumption_replay_and_fallback(protocol, box):
    if protocol == "mctiny" and box == "drop-syn-data":
        pytest.skip("it would repeat a dear exchange, on a box that leaves UDP alone")
    path = replace(LOSSY, middleboxes=(MIDDLEBOXES[box][0],))
    watch, run, problems = watched(protocol, path, state="resumed")
    assert (problems, watch.problems) == ([], [])
    assert run.outcome.status == "ok" or box == "block-udp"
    if run.outcome.suite and run.outcome.status == "ok":
        assert watch.messages or watch.streams, "ciphers.py does not tap this protocol's cipher"


def rekey_tcpcrypt(run):
    for witness, host in zip(run.witnesses.all, (run.client, run.server), strict=False):
        if witness.made:
            host.run(witness.transport.rekey)


def rekey_tls(run):
    for witness in run.witnesses.all:
        if witness.made and not witness.lost:
            engine = witness.transport.engine
            if engine.connected:  # ours only answers a KeyUpdate, so play a peer that asks
                engine._write(records.HANDSHAKE, frame(Message.KEY_UPDATE, b"\x01"))
                secret = engine.writer.secret.value
                engine._write_with(expand_label(engine.machine, secret, b"traffic upd"))


def rekey_quic(run):
    for *_, connection in run.contender._connections.values():
        run.client.run(connection.update_keys)


def rekey_minimalt(run):
    run.client.run(run.contender.client(run.client).moved)


@pytest.mark.parametrize(
    ("protocol", "rekey"),
    [
        ("tcpcrypt", rekey_tcpcrypt),
        ("tcpcrypt-rfc", rekey_tcpcrypt),
        ("tls13", rekey_tls),
        ("kemtls", rekey_tls),
        ("quic", rekey_quic),
        ("minimalt", rekey_minimalt),
    ],
)
def test_through_rekeying_in_mid_transfer(protocol, rekey):
    def keys(watch):
        return {key for key, _ in watch.messages} | watch.streams.keys()

    sizes = {"request": 40_000, "response": 400_000}
    watch, run, problems = watched(protocol, each_tick=rekey, **sizes)
    assert (run.outcome.status, problems, watch.problems) == ("ok", [], [])
    assert len(keys(watch)) > len(keys(watched(protocol, FAST)[0]))


def resetting(attribute, value):
    """Wraps a method, so that it forgets what it did to this attribute."""

    def wrap(real):
        def method(self, *arguments):
            result = real(self, *arguments)
            setattr(self, attribute, value)
            return result

        return method

    return wrap


def one_key_both_ways(real):
    return lambda machine, master, _: real(machine, master, schedule.Role.CLIENT)


@pytest.mark.parametrize(
    ("protocol", "owner", "name", "spoil"),
    [
        ("tls13", records.Protection, "seal", resetting("number", 0)),
        ("tls12", Gcm, "seal", resetting("number", 0)),
        ("quic", Space, "take", resetting("next_number", 0)),
        ("minimalt", Session, "seal", resetting("_nonce", 1)),
        ("tcpcrypt-rfc", Direction, "_next_nonce", resetting("_offset", 0)),
        ("tcpcrypt", schedule, "traffic_keys", one_key_both_ways),
    ],
)
def test_the_watch_sees_a_reuse(monkeypatch, protocol, owner, name, spoil):
    monkeypatch.setattr(owner, name, spoil(getattr(owner, name)))
    assert watched(protocol, state="resumed")[0].reuses
