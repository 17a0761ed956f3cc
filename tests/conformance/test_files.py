"""Every kind of file that users bring, on altered copies: it is refused with a cause, or works."""

import json
import re
import wave
from io import BytesIO
from pathlib import Path
from random import Random
from ssl import DER_cert_to_PEM_cert

import pytest
from cryptography.hazmat.primitives.serialization import Encoding

from experiments import scenarios
from experiments.config import Conditions, InputError, parse
from experiments.testbed import Testbed
from experiments.workloads import Page, Request, speech
from protocols.runtime import SECOND
from tests.conformance.fuzzing import mutate
from tests.experiments.test_chain_key import real
from tests.experiments.test_har import DOCUMENT, entry, moved
from tests.support import ROOT

_TOKEN = re.compile(rb'"[^"\n]*"|[\w.%+-]+|\s+|.')
_ODD = (
    *b'0 -1 1e999 1e-999 nan inf 0.5 1,5 null true [] {} [[]] "" "0" "-1ms" "1e999s" "a:b"'.split(),
    *(b"9" * 20, b"9" * 5000, b'"\\u0000"', b'"\\ud800"', "²٣".encode(), b"\n", b'"', b"\0"),
    *(b'"http://["', b'"http://a:99999/"', b'"0001-01-01T00:00:00+23:59"', b"1979-05-27"),
)


def mutate_text(random, data):
    """Mostly a whole word or value, so that the file's syntax holds and its reader goes on."""
    if random.random() < 0.2 or not (tokens := _TOKEN.findall(data)):
        return mutate(random, data)
    words = [at for at, token in enumerate(tokens) if token.strip(b" \n,:=[]{}")] or [0]
    tokens[random.choice(words)] = random.choice(
        (random.choice(_ODD), tokens[random.choice(words)])
    )
    return b"".join(tokens)


def mutate_chain(random, _):
    blocks = [each.public_bytes(Encoding.DER) for each in real()[: random.choice((2, 3))]]
    block = blocks[at := random.randrange(len(blocks))]
    cut = random.randrange(len(block))  # `mutate` favours the ends, and DER's fields are all over
    blocks[at] = block[:cut] + mutate(random, block[cut:])
    return "".join(map(DER_cert_to_PEM_cert, blocks)).encode()


def har():
    stack = {"callFrames": [{"url": "https://a.test/"}]}
    headers = {"headers": [{"name": "Content-Length", "value": "900"}], "_transferSize": 1100}
    entries = [
        moved("http://a.test", "https://a.test/", 0) | {"pageref": "one"},
        DOCUMENT,
        entry("b.test/1", 50, response=headers, _initiator={"stack": stack}),
    ]
    return json.dumps({"log": {"entries": entries}}).encode()


def wav():
    with wave.open(data := BytesIO(), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(Random(0).randbytes(66_000))
    return data.getvalue()


def run(protocol="tcp", **sections):
    conditions = parse(Conditions, sections)
    return Testbed(conditions).run(protocol, Request(response=3000, timeout=SECOND)).status


def use_chain(path):
    assert run("tls13", options={"chain": path}) == "ok"


def use_trace(path):
    run(path={"link_trace": path})


def use_page(path):
    for page in parse(Page, {"file": path}).file.pages:
        assert all(each.size >= 0 and (each.parent or 0) <= n for n, each in enumerate(page))


PROFILE = b"""extends = "default"
cores = 2
scale = 1.5
[costs]
"packet.send" = { ns = 2623, ns_per_byte = 0.04, source = "a guess" }
[sizes]
"tcp.connection" = { bytes = 2000 }
"""
SCENARIO = (ROOT / "tests/released/format-1/scenario.toml").read_bytes()
SCENARIO = re.sub(rb"(cpu|link-trace) = .*\n", b"", SCENARIO)
SCENARIO += b'[[events]]\nat = "1 s"\nrtt = "20 ms"\nnew-address = true\n'
FILES = {
    "page.har": (har(), mutate_text, use_page),
    "pages.csv": (b"page,object,size\nhome,a,9000\nhome,b,43\nnews,a,5\n", mutate_text, use_page),
    "mahimahi.trace": (b"1\n5\n5\n20\n", mutate_text, use_trace),
    "rates.log": (b"s Mbit/s\n0.0 4\n0.8 0\n1.5 6.2\n", mutate_text, use_trace),
    "cpu.toml": (PROFILE, mutate_text, lambda path: run(machine={"cpu": path})),
    "scenario.toml": (SCENARIO, mutate_text, lambda path: scenarios.read(Path(path), False, {})),
    "fullchain.pem": (b"", mutate_chain, use_chain),
    "speech.wav": (wav(), mutate, lambda path: speech.read_speech(Path(path))),
}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FILES)
def test_an_altered_file_is_refused_with_a_cause_or_can_be_used(name, tmp_path, fuzz):
    (sample, alter, use), random, refused = FILES[name], Random(name), 0
    for number in range(count := 60 * fuzz):
        data = sample
        for _ in range(random.choice((1, 1, 2, 3))):
            data = alter(random, data)
        (path := tmp_path / f"{number}-{name}").write_bytes(data)
        try:
            use(str(path))
        except InputError:
            refused += 1
        path.unlink()  # only one that fails is left
    assert 0 < refused < count
