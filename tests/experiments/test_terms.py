"""Each study that states a ranking gives its terms to the protocols that it runs."""

import pytest

from experiments.catalogue import experiment
from experiments.contenders.quic import Quic
from sim import Seeds

TERMS = {"cc": "reno", "initial_window": 4, "chain": "web-small", "stack": "quinn"}
STUDIES = {
    "amplification": {"protocols": "quic"},
    "dos": {"protocols": "quic"},
    "fairness": {"rivals": "quic"},
    "key-erasure": {"protocols": "quic"},
    "middleboxes": {"protocols": "quic"},
    "pq-migration": {"protocols": "quic"},
}


class Served(Exception):
    pass


@pytest.mark.parametrize("name", STUDIES)
def test_the_terms_reach_the_server(name, monkeypatch):
    def serve(quic, *_):
        window = quic.settings.congestion.initial_window
        raise Served(quic.cc, window, quic.options.chain.name, quic.stack)

    monkeypatch.setattr(Quic, "serve", serve)
    study = experiment(name)
    parameters = study.configure(True, STUDIES[name] | TERMS)
    with pytest.raises(Served) as served:
        study.measure(parameters, study.points(parameters)[0], Seeds())
    assert served.value.args == tuple(TERMS.values())
