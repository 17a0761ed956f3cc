"""How a call sounds (Minion §8.2): speech through Speex, scored by wideband PESQ (ITU-T P.862.2).

It needs libspeex, the `pesq` package and a recording. The first two are loaded only when used.

Speex codes in ultra-wideband mode at its best quality, and conceals each frame that is not played.
Its frames have 110 bytes whatever the size on the wire: only their timing reaches the decoder. PESQ
compares at 16 kHz with the same call decoded whole, so the best score is 4.64.
"""

import ctypes
import wave
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from ctypes.util import find_library
from functools import cache, lru_cache
from importlib.util import find_spec
from itertools import cycle, islice
from math import isnan
from pathlib import Path
from statistics import fmean

import numpy as np
from numpy.typing import NDArray

from experiments.config import InputError

Samples = NDArray[np.int16]

DEFAULT_SPEECH = Path("/usr/share/pocketsphinx/test/data/librivox")
"""Debian's pocketsphinx-testdata: 25 s of a book, read aloud."""
WINDOW = 100
"""Frames to a score: 2 s."""
_RATE = 32_000
_PESQ_RATE = 16_000
_FRAME = 640  # samples: 20 ms
_MOST_MINUTES = 10
_ULTRA_WIDEBAND, _SET_QUALITY, _BEST = 2, 4, 10  # speex.h
_MOST_CODED = 200  # bytes; the best quality takes 110
_INAUDIBLE = 1.0  # the foot of the scale, for the total silence that PESQ cannot level


@cache
def can_score() -> bool:
    return bool(find_library("speex") and find_spec("pesq"))


def read_speech(path: Path) -> Samples:
    """Whole windows at 32 kHz, from a WAV file, or from a folder's files in order."""
    files = sorted(path.glob("*.wav")) if path.is_dir() else [path]
    samples = np.concatenate([np.zeros(0, np.int16), *map(_read_wav, files)])
    size = WINDOW * _FRAME
    if len(samples) < size:
        raise InputError(f"{path} has less than 2 s of sound")
    samples = samples[: len(samples) // size * size]
    if not samples.any():
        raise InputError(f"{path} is silent")
    return samples


def _read_wav(path: Path) -> Samples:
    try:
        with wave.open(str(path)) as file:
            channels, width, rate, *_ = file.getparams()
            if width != 2 or not _PESQ_RATE <= rate <= 192_000:
                found = f"{8 * width}-bit samples at {rate:,} Hz"
                raise InputError(f"{path} has {found}: PESQ needs 16 bits, at 16 to 192 kHz")
            minutes = (file.readframes(60 * rate) for _ in range(_MOST_MINUTES))
            return np.concatenate([_mono(data, channels, rate) for data in minutes])
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None
    except (wave.Error, EOFError, RuntimeError) as error:
        raise InputError(f"{path} is not a PCM WAV file: {str(error) or 'cut short'}") from None


def _mono(data: bytes, channels: int, rate: int) -> Samples:
    """Of one minute or less, since resampling takes many times the memory of what it is given."""
    count = len(data) // (2 * channels)
    if count * 50 < rate:  # less than a frame
        return np.zeros(0, np.int16)
    mono = np.frombuffer(data, np.int16, count * channels).reshape(-1, channels).mean(axis=1)
    return _resample(mono, count * _RATE // rate)


def _resample(samples: NDArray[np.generic], size: int) -> Samples:
    resampled = np.fft.irfft(np.fft.rfft(samples.astype(float)), size) * size / len(samples)
    return resampled.clip(-32768, 32767).round().astype(np.int16)


class _Pointer(ctypes.c_void_p):
    """ctypes returns a subclass as it is, and so passes all of its 64 bits back."""


@cache
def _speex() -> ctypes.CDLL:
    library = ctypes.CDLL(find_library("speex"))
    for function in (
        library.speex_lib_get_mode,
        library.speex_encoder_init,
        library.speex_decoder_init,
    ):
        function.restype = _Pointer
    return library


@contextmanager
def _codec(role: str) -> Iterator[tuple[_Pointer, object]]:
    """The state of an encoder or a decoder, and a SpeexBits for it."""
    speex, bits = _speex(), (ctypes.c_void_p * 8)()  # more room than the structure takes
    state = getattr(speex, f"speex_{role}_init")(speex.speex_lib_get_mode(_ULTRA_WIDEBAND))
    speex.speex_bits_init(bits)
    try:
        yield state, bits
    finally:
        speex.speex_bits_destroy(bits)
        getattr(speex, f"speex_{role}_destroy")(state)


@lru_cache(1)
def encode(pcm: bytes) -> tuple[bytes, ...]:
    """A frame for each 20 ms of samples, at Speex's best quality."""
    samples = np.frombuffer(pcm, np.int16)
    speex = _speex()
    frames = []
    coded = ctypes.create_string_buffer(_MOST_CODED)
    with _codec("encoder") as (state, bits):
        speex.speex_encoder_ctl(state, _SET_QUALITY, ctypes.byref(ctypes.c_int(_BEST)))
        for frame in samples.reshape(-1, _FRAME).copy():  # the encoder may write to its input
            speex.speex_bits_reset(bits)
            speex.speex_encode_int(state, frame.ctypes, bits)
            size = speex.speex_bits_write(bits, coded, _MOST_CODED)
            frames.append(coded.raw[:size])
    return tuple(frames)


def decode(frames: Sequence[bytes | None]) -> Samples:
    """Speex conceals a frame that is None."""
    speex = _speex()
    samples = np.zeros((len(frames), _FRAME), np.int16)
    with _codec("decoder") as (state, bits):
        for frame, out in zip(frames, samples, strict=True):
            if frame:
                speex.speex_bits_read_from(bits, frame, len(frame))
            speex.speex_decode_int(state, bits if frame else None, out.ctypes)
    return samples.ravel()


def scores(speech: Sequence[bytes], on_time: Sequence[bool]) -> list[float | None]:
    """PESQ for each 2 s of a call, against the same call with no frame missing, as in the paper.

    The coded speech repeats for as long as the call lasts. A score is None where nobody speaks.
    """
    sent = tuple(islice(cycle(speech), len(on_time)))
    heard = [frame if kept else None for frame, kept in zip(sent, on_time, strict=True)]
    return list(map(_pesq, _ideal_windows(sent), _windows(heard)))


def _windows(frames: Sequence[bytes | None]) -> Samples:
    return decode(frames).reshape(-1, WINDOW * _FRAME)


_ideal_windows = lru_cache(1)(_windows)  # every trial makes the same call


def coded(path: Path) -> tuple[bytes, ...]:
    return encode(read_speech(path).tobytes())


@cache
def _default_speech() -> tuple[bytes, ...]:
    return coded(DEFAULT_SPEECH)


@lru_cache(64)
def mean_score(speech: tuple[bytes, ...] | None, on_time: tuple[bool, ...]) -> float | None:
    """None for a call shorter than a window, or if this machine lacks what it takes.

    What is left after the whole windows counts for its length, with the score of the last 2 s.
    """
    windows, rest = divmod(len(on_time), WINDOW)
    if not (windows and can_score() and (speech or DEFAULT_SPEECH.is_dir())):
        return None
    played = on_time[: windows * WINDOW] + on_time[-WINDOW:] * bool(rest)
    lengths = [WINDOW] * windows + [rest]
    every = zip(scores(speech or _default_speech(), played), lengths, strict=False)
    found = [(score, length) for score, length in every if score]
    return fmean(*zip(*found, strict=True)) if found else None


def _pesq(ideal: Samples, heard: Samples) -> float | None:
    from pesq import PesqError, pesq

    pair = [_resample(sound, len(sound) * _PESQ_RATE // _RATE) for sound in (ideal, heard)]
    if not pair[0].any():
        return None
    score = pesq(_PESQ_RATE, *pair, "wb", PesqError.RETURN_VALUES)
    if score == PesqError.NO_UTTERANCES_DETECTED:
        return None
    if score < 0:
        raise RuntimeError(f"PESQ failed with code {score}")
    return _INAUDIBLE if isnan(score) else float(score)
