"""One adapter for each protocol name: how to serve it, and how to connect."""

from importlib import import_module
from inspect import isabstract

from experiments.contenders.base import Contender, Options, Unsupported, chosen_suite
from experiments.harness import plugins
from experiments.harness.errors import InputError

# By name, so that listing the protocols imports none of them.
_ADAPTERS = {
    "tcp": "tcp:PlainTcp",
    "tfo": "tcp:FastOpen",
    "tls12": "tls12:Tls12",
    "tls12-false-start": "tls12:Tls12FalseStart",
    "tls13": "tls:Tls13",
    "tls13-tfo": "tls:Tls13FastOpen",
    "quic": "quic:Quic",
    "minimalt": "minimalt:MinimaLT",
    "tcpcrypt": "tcpcrypt:Tcpcrypt",
    "tcpcrypt-rfc": "tcpcrypt:TcpcryptRfc",
    "mctiny": "mctiny:McTiny",
    "ucobs": "minion:Ucobs",
    "utls": "minion:Utls",
    "turbotls": "turbotls:TurboTls",
}
NAMES = tuple(_ADAPTERS)


def choose_protocol(name: str) -> str:
    """The name as `contender` takes it."""
    contender(chosen := plugins.choose_or_plugin("protocol", name, NAMES))
    return chosen


def contender(name: str) -> type[Contender]:
    if name not in _ADAPTERS:
        own = plugins.load(name)
        if not (isinstance(own, type) and issubclass(own, Contender)) or isabstract(own):
            raise InputError(f"{name} must be a subclass of Contender, with serve and connect")
        return own
    module, adapter = _ADAPTERS[name].split(":")
    found: type[Contender] = getattr(import_module(f"{__name__}.{module}"), adapter)
    return found


__all__ = [
    "NAMES",
    "Contender",
    "Options",
    "Unsupported",
    "choose_protocol",
    "chosen_suite",
    "contender",
]
