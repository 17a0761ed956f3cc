"""Link traces: what crosses, and the files that they come from."""

import re
from itertools import accumulate, count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import experiments
from experiments.config import InputError
from netmodels.link import Link
from netmodels.path import Path
from netmodels.queues import DropTail
from netmodels.trace import ThroughputLog
from netmodels.trace_file import parse_trace, read_trace
from protocols.runtime import MS, SECOND
from tests.netmodels.bench import send
from tests.support import FAST, exchange, shared


def arrivals_ms(text, times, size=1500):
    link = Link(parse_trace(text), 0, DropTail(None))
    return [time / MS for time, _ in send(link, times, size)[0]]


class TestMahimahi:
    def test_the_single_line_1_is_12_mbit(self):
        assert parse_trace("1").mean_rate == 12_000_000
        assert arrivals_ms("1", [0] * 1000)[-1] == 1000

    @pytest.mark.parametrize(("size", "fit"), [(748, 2), (749, 1), (43, 32), (44, 31)])
    def test_an_opportunity_is_1504_bytes_and_a_packet_takes_4_more_than_it_has(self, size, fit):
        assert arrivals_ms("1", [0] * 40, size).count(1) == fit

    def test_small_packets_share_an_opportunity_and_an_unused_one_is_lost(self):
        times = [0] * 4 + [6 * MS] + [20 * MS] * 2
        assert arrivals_ms("2\n2\n5\n10", times, size=1000) == [2, 2, 5, 5, 10, 20, 22]

    def test_a_file_reads_the_same_however_it_was_saved(self, tmp_path):
        (tmp_path / "t").write_bytes(b'\xef\xbb\xbf# LTE\r\nms\n 1 \r\n\r\n"2"\r3.0;\n')
        assert read_trace(tmp_path / "t").times == (MS, 2 * MS, 3 * MS)

    def test_it_begins_with_the_measured_connection(self):
        path = Path(FAST.up, Link(parse_trace("70\n700\n701\n900"), 50 * MS))
        for state in ("known", "resumed"):
            assert exchange("tcp", path, response=1, state=state)[0].complete_s == 0.75

    def test_a_real_trace_carries_its_mean_rate(self):
        trace = read_trace(shared("traces/ATT-LTE-driving-2016.down"))
        assert trace.mean_rate == pytest.approx(4.56e6, rel=0.002)
        arrivals, _ = send(Link(trace, 0, DropTail(None)), [0] * 5000)
        assert [time for time, _ in arrivals] == list(trace.times[:5000])


class TestThroughputLog:
    def test_a_rate_holds_until_the_next_line_and_the_last_as_long_as_the_one_before(self):
        log = "0 12\n0.002 0\n0.005 4"  # and again from 8 ms
        assert arrivals_ms(log, [0] * 6) == [1, 2, 8, 9, 10, 16]
        assert parse_trace(log).mean_rate == 4_500_000

    def test_a_packet_spans_a_silence_and_nothing_is_saved_up(self):
        times = [1500 * MS - MS // 2, 1700 * MS, 2500 * MS, 2500 * MS]
        assert arrivals_ms("0 12\n1.5 0\n2 12", times) == [2000.5, 2001.5, 2501, 2502]

    def test_a_steady_log_is_a_link_of_that_rate(self):
        times = range(0, SECOND, 1_234_567)
        assert send(Link(parse_trace("0 7\n0.3 7"), MS), times) == send(Link(7 * 10**6, MS), times)

    def test_an_hour_of_gigabits_is_kept_as_its_lines(self):
        log = parse_trace("\n".join(f"{1_700_000_000 + n} {1000 + n}" for n in range(3600)))
        assert (len(log.times), log.mean_rate) == (3601, 2_799_500_000)
        assert log.player(7)(7 + 3000 * SECOND, 1500) == 7 + 3000 * SECOND + 3000

    @given(
        st.lists(st.tuples(st.integers(1, 9), st.integers(0, 5)), min_size=1, max_size=6),
        st.integers(0, 99),
        st.integers(1, 60),
    )
    def test_it_agrees_with_counting_byte_by_byte(self, steps, start, size):
        each = [rate for length, rate in steps for _ in range(length)]  # bytes a nanosecond
        if any(each):
            times = (0, *accumulate(length for length, _ in steps))
            log = ThroughputLog(times, tuple(rate * 8 * SECOND for _, rate in steps))
            sums = zip(count(start), accumulate(each[now % len(each)] for now in count(start)))
            now, sent = next((now, sent) for now, sent in sums if sent >= size)
            assert log.player(0)(start, size) == now + (sent == size)

    @pytest.mark.parametrize(
        "text",
        [
            "0\t4.5\r\n0.25\t0\r\n\r\n1.125\t1200\r\n",
            "1700000000.1 4.5\n1700000000.35 0\n1700000001.225 1200",
            "5G, driving\n\ntime_s,throughput_Mbps\n0,4.5\n,\n.25,0\n1.125,1200,",
            '"Time (s)","Rate (Mbit/s)"\n"0","4,5"\n"0,25",0\n"1,125","1200"',
            "SECONDS;MBPS\n0;4,5\n0,25;0\n1,125;1200",
            "#seconds mbps\n  0,  4.5\n# a tunnel\n  0.25,  0\n  1.125,  1200",
            "t Mb/s\n0.000e+00 4.500000000000000000e+00\n2.5E-01 0\n1.125 1.2e3",
            "0 9\n0 4.5\n0.25 0\n1.125 3\n1.125 1200",
        ],
    )
    def test_it_reads_the_same_however_it_was_saved(self, text):
        times = (0, 250 * MS, 1125 * MS, 2 * SECOND)
        assert parse_trace(text) == ThroughputLog(times, (4_500_000, 0, 1_200_000_000))

    def test_a_download_takes_as_long_as_the_log_says(self, tmp_path):
        (log := tmp_path / "log").write_text("10 1\n11 0\n12.5 2\n20 2")
        keys = {"rtt": "2ms", "response": "362kB", "cpu": "free"}  # 250 packets, of 3 Mbit
        rows = [experiments.compare("tcp", **keys, **{key: log}) for key in KEYS]
        assert rows[0]["complete_s"].item() == rows[1]["complete_s"].item()
        assert rows[0]["complete_s"].item() == pytest.approx(3.5, abs=0.05)


KEYS = ("link_trace", "link_trace_down")
FORMS = r"one column, of whole milliseconds \(Mahimahi\), or with two, of seconds and Mbit/s"


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"link_trace": None}, "give one"), ({"rate_down": "1Mbit"}, "rate-down would do nothing")],
)
def test_the_downlink_has_one_rate(tmp_path, keys, message):
    (file := tmp_path / "link").write_text("1")
    with pytest.raises(InputError, match=message):
        experiments.compare("tcp", link_trace_down=file, **{k: v or file for k, v in keys.items()})


@pytest.mark.parametrize(
    ("text", "line", "why"),
    [
        ("", 1, FORMS),
        ("0\n0", 2, "above zero"),
        ("1\n5\n4", 3, "before the time above"),
        ("1\n2 3", 2, FORMS),
        ("1.5", 1, FORMS),
        ("1\n#N/A", 2, FORMS),
        ("#N/A\n1", 1, FORMS),
        ("-1\n1", 1, FORMS),
        ("4,000\n4,004\n5,100", 1, FORMS),
        ("1,2", 1, "two times"),
        ("0 0\n1 0", 2, "a rate above zero"),
        ("0 1\n2 1\n1 1", 3, "before the time above"),
        ("0 1\n1", 2, FORMS),
        ("0 nan\n1 1\n2 1", 1, FORMS),
        ("inf 1\n1 1\n2 1", 1, FORMS),
        ("time,mbps\nabout 0,4.5\n1,1\n2,1", 2, FORMS),
        ("Mbps,time\n1,0\n2,1", 1, "the rate before the time"),
        ("a,b\nc,d", 1, FORMS),
        ("0 1\n1 -1", 2, FORMS),
        ("t,down,up\n0,1,1\n1,2,2", 2, FORMS),
        ("2020-01-01T10:00:00 5", 1, FORMS),
        ("time_ms,mbps\n0,1\n1000,2", 1, "unit ms"),
        ("seconds;Rate (kbit/s)\n0;1\n1;2", 1, "unit kbit"),
        ("s MB/s\n0 1\n1 2", 1, "unit MB"),
        ("1700000000000 5\n1700000001000 5", 1, "too large to be seconds"),
        ("0 5000000\n1 5000000", 1, "too large to be seconds"),
        ("0;900\n1;1,200", 2, "decimals or thousands"),
    ],
)
def test_a_bad_trace_is_refused_with_its_line(text, line, why):
    with pytest.raises(ValueError, match=f"^trace, line {line}: .*{why}"):
        parse_trace(text)


CELLS = st.sampled_from(["0", "1", "2.5", "3,5", "1e9", "1e-999", "1e999", "-1", "nan", "²", "ms"])
LINES = st.builds(str.join, st.sampled_from(" ,;\t"), st.lists(CELLS, max_size=3))


@settings(max_examples=300)
@given(st.text() | st.text('0123456789.,;e-+"# \n') | st.lists(LINES, max_size=4).map("\n".join))
def test_any_text_plays_or_is_refused_with_a_line(text):
    try:
        serialise = parse_trace(text).player(5)
    except ValueError as error:
        assert re.match(r"trace, line \d+: ", str(error))
    else:
        times = list(accumulate([5, 1500, 40, 1500], serialise))
        assert times == sorted(times)
