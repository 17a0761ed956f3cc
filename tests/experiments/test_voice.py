"""The voice call, its scoring, and the two experiments that use them."""

import subprocess
import sys
import wave
from math import inf

import numpy as np
import pytest
from pandas import DataFrame, concat

import experiments
from experiments.config import InputError
from experiments.papers.minion import voice, voice_quality
from experiments.papers.minion.calls import VOICE, call, choose
from experiments.papers.minion.testbed import MinionParameters
from experiments.testbed import Testbed
from experiments.workloads import speech
from experiments.workloads.messages import Arrivals
from experiments.workloads.voice import bursts
from protocols.runtime import MS, SECOND
from sim import Seeds
from tests.support import ROOT, Tamper

scoring = pytest.mark.skipif(
    not (speech.can_score() and speech.DEFAULT_SPEECH.exists()),
    reason="needs libspeex, pesq and pocketsphinx-testdata",
)


def run_call(carrier, path=VOICE, competitors=(), seed=0):
    bed = Testbed(path, Seeds(seed))
    return call(bed, choose(MinionParameters(), bed, carrier), 3 * SECOND, competitors)


def write_wav(path, samples, rate=16_000, width=2, channels=1):
    with wave.open(str(path), "wb") as file:
        file.setparams((channels, width, rate, 0, "NONE", ""))
        file.writeframes(np.repeat(np.asarray(samples, np.int16), channels).tobytes())
    return path


def tone(seconds, rate=16_000):
    return 8000 * np.sin(2 * np.pi * 440 * np.arange(int(seconds * rate)) / rate)


@pytest.mark.parametrize(("carrier", "headers"), [("udp", 28), ("tcp", 56), ("ucobs", 56)])
def test_on_an_idle_path_a_frame_takes_the_delay_and_its_own_bits(carrier, headers):
    latencies = run_call(carrier).delays
    assert len(latencies) == 150
    expected = 30 * MS + (640 + headers) * 8 * SECOND / 3e6
    assert latencies[10:] == pytest.approx([expected] * 140, abs=3000)  # COBS varies by a byte


def test_one_loss_is_a_gap_on_udp_a_late_frame_on_ucobs_and_a_burst_on_tcp():
    def lose_one(carrier):
        numbers = iter(range(1000))
        lose = Tamper(lambda packet: [] if len(packet) > 640 and next(numbers) == 100 else [packet])
        return run_call(carrier, VOICE.at(faults_down=(lose,)))

    udp, ucobs, tcp = map(lose_one, ("udp", "ucobs", "tcp"))
    assert udp.delays[100] == inf and bursts(udp.on_time(60 * MS)) == [1]
    assert 90 * MS < ucobs.delays[100] < inf and ucobs.delays[101] < 33 * MS
    assert tcp.arrived[100] == tcp.arrived[101] == tcp.arrived[103]
    assert bursts(tcp.on_time(60 * MS))[0] > bursts(ucobs.on_time(60 * MS))[0] == 1


def test_competitors_fill_the_queue_from_their_start_and_a_seed_fixes_the_call():
    first, again, other = (run_call("udp", competitors=[SECOND], seed=s) for s in (0, 0, 1))
    assert first.delays == again.delays != other.delays
    assert max(first.delays[:50]) < 32 * MS
    assert 80 * MS < max(set(first.delays) - {inf}) < (30 + 21 * 4 + 2) * MS


def test_tcp_s_call_is_ucobs_s_put_in_order():
    ucobs, tcp = (run_call(name, VOICE.at(kernel="2.6.34"), [0] * 4) for name in ("ucobs", "tcp"))
    assert voice.in_order(ucobs).delays == tcp.delays != ucobs.delays


def test_the_warm_up_is_not_counted_and_the_sweep_has_both_kernels(tmp_path):
    settings = {"carriers": "ucobs", "warm_up": "2s", "duration": "1s"}
    settings |= {"queues": 50, "sweep_trials": 1}
    result = experiments.run("minion-voice", quick=True, settings=settings, jobs=1, out=tmp_path)
    frames = result.table.query("measure == 'latency ms'")
    calls = frames.groupby(["setup", "kernel", "carrier"], dropna=False)["count"].sum()
    assert calls.tolist() == [50] * 5 and "queues" in result.figures


def test_the_jitter_buffer_plays_what_comes_by_its_deadline():
    record = Arrivals(
        count=5,
        deadline=150 * MS,
        written=list(range(0, 100 * MS, 20 * MS)),
        left={0: 0, 1: 20 * MS, 2: 140 * MS, 3: 140 * MS},
        arrived={0: 150 * MS, 1: 170 * MS + 1, 2: 200 * MS, 3: 200 * MS},
    )
    assert record.on_time(150 * MS) == [True, False, False, True, False]
    assert record.held_back(150 * MS) == [False, False, True, False, False]
    assert bursts(record.on_time(150 * MS)) == [2, 1]


@pytest.mark.parametrize(("rate", "channels"), [(16_000, 1), (44_100, 2)])
def test_a_recording_becomes_whole_windows_at_32_khz(tmp_path, rate, channels):
    path = write_wav(tmp_path / "a.wav", tone(3, rate), rate, channels=channels)
    assert speech.read_speech(path) == pytest.approx(tone(2, 32_000), abs=4)


def test_a_long_recording_is_read_a_minute_at_a_time(tmp_path, monkeypatch):
    monkeypatch.setattr(speech, "_MOST_MINUTES", 2)
    read = speech.read_speech(write_wav(tmp_path / "a.wav", tone(125, 16_000), 16_000))
    assert abs(read - tone(120, 32_000)).max() <= 4


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda path: None, "cannot be read"),
        (lambda path: path.write_bytes(b""), "not a PCM WAV file"),
        (lambda path: path.write_text("This is not a sound at all."), "not a PCM WAV file"),
        (lambda path: path.mkdir(), "less than 2 s"),
        (lambda path: write_wav(path, []), "less than 2 s"),
        (lambda path: write_wav(path, tone(1.9)), "less than 2 s"),
        (lambda path: write_wav(path, tone(3), rate=8000), "8,000 Hz"),
        (lambda path: write_wav(path, tone(3), width=1), "8-bit"),
        (lambda path: write_wav(path, 0 * tone(3)), "silent"),
    ],
)
def test_an_unusable_recording_is_refused_before_any_work(tmp_path, make, words):
    make(path := tmp_path / "a.wav")
    with pytest.raises(InputError, match=words):
        experiments.run("minion-voice-quality", settings={"speech": path}, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


@scoring
def test_pesq_runs_from_a_perfect_match_down_to_silence():
    coded = speech.encode(speech.read_speech(speech.DEFAULT_SPEECH)[: 4 * 32_000].tobytes())
    assert {len(frame) for frame in coded} == {110}  # Speex's 44 kbit/s
    light, heavy = ([number % every != 0 for number in range(1, 101)] for every in (30, 3))
    clean, some, much = speech.scores(coded, [True] * 100 + light + heavy)
    assert clean == pytest.approx(4.644, abs=0.001)  # P.862.2's ceiling
    assert clean > some > much + 0.5
    assert speech.scores(coded, [False] * 200)[1] == pytest.approx(1, abs=0.1)
    assert speech.mean_score(coded, (*[True] * 100, *heavy[:50])) < clean - 0.3  # its last second


@scoring
def test_with_speex_and_pesq_the_table_has_scores_and_says_so(tmp_path):
    result = experiments.run("minion-voice-quality", quick=True, jobs=1, out=tmp_path)
    assert set(result.table["scored_by"]) == {"speex and pesq"}
    assert result.table["pesq"].between(1, 4.65).all()
    assert [claim.id for claim in result.claims] == ["minion.voice-quality"]


def test_without_speex_and_pesq_the_figure_says_what_it_shows(tmp_path, monkeypatch):
    monkeypatch.setattr(speech, "can_score", lambda: False)
    result = experiments.run("minion-voice-quality", quick=True, jobs=1, out=tmp_path)
    assert set(result.table["scored_by"]) == {"frames on time"}
    assert "PESQ" not in result.summary
    (claim,) = result.claims
    assert (claim.id, claim.verdict) == ("minion.voice-quality", "not modelled")
    assert all(word in claim.note for word in ("make voice", "libspeex1", "pocketsphinx-testdata"))
    assert "on time" in voice_quality.quality(result.table).axes[0].get_ylabel()
    own = {"speech": write_wav(tmp_path / "a.wav", tone(2))}
    with pytest.raises(InputError, match="needs libspeex"):
        experiments.run("minion-voice-quality", settings=own, out=tmp_path / "own")


def test_nothing_imports_pesq_until_it_scores():
    code = "import sys, experiments.papers.minion.voice_quality; sys.exit('pesq' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=ROOT, check=True, timeout=60)


def test_any_protocol_that_can_carries_the_call(tmp_path):
    settings = {"carriers": "quic,minimalt,utls,tcpcrypt", "duration": "1s", "trials": 1}
    result = experiments.run("minion-voice", quick=True, settings=settings, jobs=1, out=tmp_path)
    assert len(result.summary) == 4 and (result.summary["% within 200 ms"] > 30).all()
    with pytest.raises(InputError, match="mctiny has neither"):
        voice.EXPERIMENT.configure(False, {"carriers": "mctiny"})


def counts(*rows, trials=6):
    table = DataFrame(rows, columns=["carrier", "measure", "value", "count"])
    return concat(table.assign(setup="preset", trial=trial) for trial in range(trials))


@pytest.mark.parametrize(
    ("ucobs", "tcp", "trials", "verdict"),
    [
        (85, 77, 6, "holds"),
        (84.96, 70, 6, "differs"),
        (87, 80, 6, "differs"),
        (95, 80, 5, "undecided"),
    ],
)
def test_a_tolerance_is_in_points_and_ucobs_must_lead(ucobs, tcp, trials, verdict):
    table = counts(
        *[("ucobs", "latency ms", 200, ucobs), ("ucobs", "latency ms", 210, 100 - ucobs)],
        *[("tcp", "latency ms", 100, tcp), ("tcp", "latency ms", 600, 100 - tcp)],
        *[("udp", "latency ms", 100, 93), ("udp", "latency ms", inf, 7)],
        trials=trials,
    )
    latency, without_bursts = voice.claims(table)
    assert latency.verdict == verdict and without_bursts.verdict != "holds"


def test_a_call_of_which_nothing_came_is_still_drawn():
    table = counts(("tcp", "latency ms", inf, 50), ("tcp", "burst at 200", 60, 1))
    assert not voice.claims(table)
    assert voice.summary(table)["% never came"].tolist() == [100]
    for figure in (voice.latency, voice.burst_lengths):
        assert max(figure(table).axes[-1].lines[0].get_ydata()) == 0


@pytest.mark.parametrize(
    ("scores", "verdict"),
    [
        ([3.6] * 6, "holds"),
        ([3.4] * 6, "differs"),
        ([2] * 6, "differs"),
        ([3.4, 4] * 3, "undecided"),
    ],
)
def test_ucobs_must_be_above_tcp_and_nearer_to_udp(scores, verdict):
    table = concat(
        DataFrame({"carrier": ["ucobs", "tcp", "udp"], "pesq": [score, 3, 4], "trial": trial})
        for trial, score in enumerate(scores)
    )
    table = table.assign(scored_by="speex and pesq", downloads=4, buffer_ms=200)
    (claim,) = voice_quality.claims(table)
    assert claim.verdict == verdict
