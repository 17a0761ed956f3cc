import pytest
from nacl.public import Box, PrivateKey
from nacl.signing import SigningKey

from protocols.minimalt import Authorization, Standing, User
from protocols.minimalt.record import long_term_key
from protocols.minimalt.wire import Function, Rpc
from tests.protocols.minimalt.bench import IDENTITY, Bench, Scripted

SERVER_KEY = long_term_key(IDENTITY.secret)


@pytest.mark.parametrize(
    ("least", "admitted"),
    [(Standing.ANONYMOUS, [1, 1, 1]), (Standing.STRANGER, [0, 1, 1]), (Standing.KNOWN, [0, 0, 1])],
)
def test_the_policy_decides_by_standing(least, admitted):
    known = set()
    bench = Bench(authorization=Authorization({b"t": least}, known))
    users = [None, User(bench.client), User(bench.client)]
    known.add(users[2].public_key)
    clients = [bench.connect(user=user) for user in users]
    bench.run(0.11)
    assert [client.data == b"pong" for client in clients] == admitted
    assert [not isinstance(client.error, ConnectionRefusedError) for client in clients] == admitted
    keys = [b"", users[1].public_key, users[2].public_key]
    assert [server.transport.user for server in bench.accepted] == keys[-sum(admitted) :]
    assert not any(key in b"".join(bench.datagrams(up=True)) for key in keys[1:])
    known.clear()
    again = bench.connect(user=users[2])
    bench.run(0.11)
    assert again.lost == (least is Standing.KNOWN)


@pytest.mark.conformance
def test_pynacl_opens_the_authenticator_with_the_servers_signing_key():
    bench = Bench()
    user = User(bench.client)
    (_, first), (_, second) = (user.credentials(SERVER_KEY) for _ in "12")
    public = PrivateKey(dict(bench.client.keys.seize())["minimalt: user key"]).public_key
    secret = SigningKey(IDENTITY.secret).to_curve25519_private_key()
    assert Box(secret, public).decrypt(first) == SERVER_KEY and first[:24] != second[:24]


def test_a_false_authenticator_is_refused_and_counted():
    bench = Bench()
    peer, user, other = Scripted(bench), User(bench.client), User(bench.client)
    key, good = user.credentials(SERVER_KEY)
    false = [
        (other.public_key, good),
        user.credentials(long_term_key(bytes(32))),  # which that other server could replay
        (key, good[:-1] + bytes([good[-1] ^ 1])),
        (bytes(32), good),
    ]
    creates = [
        Rpc.about(number, Function.CREATE_AUTH, b"t", *credentials)
        for number, credentials in enumerate([*false, (key, good)], 2)
    ]
    peer.send(peer.first(), peer.later(1, *creates))
    assert bench.server.counters["minimalt: bad authenticator"] == len(false)
    assert [server.transport.user for server in bench.accepted] == [b"", key]
