import struct
from ipaddress import ip_address

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scapy.layers.inet import IP, UDP
from scapy.layers.inet6 import IPv6

from protocols.codec import BadPacket
from protocols.ip import wire
from protocols.ip.wire import Datagram, Packet
from protocols.ranges import Ranges
from protocols.streams import SendQueue
from tests.support import Pair

ports = st.integers(0, 65535)


@pytest.mark.conformance
@pytest.mark.parametrize("size", [4, 16])
@given(st.data(), ports, ports, st.binary(max_size=64), st.sampled_from([1, 7, 23, 500]))
def test_a_datagram_is_what_scapy_builds(size, data, source_port, port, block, repeats):
    source, destination = (data.draw(st.binary(min_size=size, max_size=size)) for _ in "ab")
    ends = {"src": str(ip_address(source)), "dst": str(ip_address(destination))}
    header = IP(id=0, flags="DF", **ends) if size == 4 else IPv6(**ends)
    theirs = bytes(header / UDP(sport=source_port, dport=port) / (block * repeats))
    datagram = Datagram(source_port, port, block * repeats)
    assert Packet(source, destination, wire.UDP, datagram.encode()).encode() == theirs
    assert Datagram.decode(Packet.decode(theirs).payload) == datagram
    assert (wire.source_of(theirs), wire.destination_of(theirs)) == (source, destination)


def test_every_flipped_bit_of_an_ipv4_packet_is_noticed():
    good = Packet(b"abcd", b"efgh", wire.UDP, Datagram(1, 2, b"hello").encode()).encode()
    for bit in range(8 * len(good)):
        with pytest.raises(BadPacket):
            Packet.decode((int.from_bytes(good) ^ 1 << bit).to_bytes(len(good)))


@given(st.binary(max_size=1400))
def test_what_a_stack_sends_as_intact_has_a_right_checksum_and_no_change_keeps_the_mark(payload):
    pair = Pair()
    pair.network.clients.on_send.append((sent := []).append)
    pair.client.udp.bind(None).sendto(payload, (pair.server.address, 9))
    pair.network.run_until_quiet()
    (packet,) = sent
    assert type(packet) is wire.Intact
    assert wire.decode_packet(bytes(bytearray(packet))) == wire.decode_packet(packet)
    with pytest.raises(BadPacket, match="bad checksum"):
        wire.decode_packet(packet[:-1] + bytes([packet[-1] ^ 1]))


def test_a_udp_checksum_of_zero_is_sent_as_ones():
    def checksum(word):
        datagram = Datagram(1, 2, word.to_bytes(2)).encode()
        return struct.unpack_from("!H", Packet(b"abcd", b"efgh", wire.UDP, datagram).encode(), 26)[
            0
        ]

    assert checksum(checksum(0)) == 0xFFFF


@given(st.binary(max_size=80), st.sampled_from([wire.TCP, wire.UDP, None]))
def test_no_garbage_raises_out_of_a_host(garbage, protocol):
    pair = Pair()
    if protocol:
        garbage = Packet(pair.client.address, pair.server.address, protocol, garbage).encode()
    pair.server.receive(garbage)
    assert pair.server.counters.total() == 1


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 12))), st.integers(0, 70))
def test_ranges_agree_with_a_set(additions, floor):
    def points(ranges):
        return [point for start, end in ranges for point in range(start, end)]

    ranges, model = Ranges(), set()
    for start, size in additions:
        added = set(range(start, start + size))
        assert points(ranges.add(start, start + size)) == sorted(added - model)
        model |= added
        assert len(ranges) == sum(point - 1 not in model for point in model)
    ranges.forget_below(floor)
    assert points(ranges) == sorted(point for point in model if point >= floor)
    assert all(bool(ranges.around(point)) == (point in model) for point in range(floor, 75))


@given(st.lists(st.binary(max_size=30)), st.lists(st.integers(-3, 12)))
def test_a_send_queue_gives_back_its_bytes_whatever_the_limits(writes, limits):
    queue = SendQueue()
    for data in writes:
        queue.push(data)
    pieces = [queue.take(limit)[0] for limit in limits]
    assert all(len(piece) <= max(limit, 0) for piece, limit in zip(pieces, limits, strict=True))
    assert b"".join(pieces) + queue.take(queue.size)[0] == b"".join(writes)
