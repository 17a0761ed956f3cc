"""One adapter for each protocol name: how to serve it, and how to connect."""

from importlib import import_module

from experiments.contenders.base import Contender, Options, Unsupported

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


def contender(name: str) -> type[Contender]:
    module, adapter = _ADAPTERS[name].split(":")
    found: type[Contender] = getattr(import_module(f"{__name__}.{module}"), adapter)
    return found


__all__ = ["NAMES", "Contender", "Options", "Unsupported", "contender"]
