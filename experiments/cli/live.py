"""`firstflight live`. Each command imports its own tool, so that the others start no slower."""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option, Typer

from experiments.config.keys import read_delay, read_rate
from experiments.config.readers import share
from experiments.live.addresses import read_endpoint, read_route

_WARNING = (
    "This is research cryptography in Python. It is not constant-time, and not for protecting real "
    "traffic."
)

State = Annotated[Path, Argument(metavar="DIR", help="The server's state directory.")]
KeyFile = Annotated[Path, Argument(metavar="PKFILE", help="The server's file in DIR/public.")]
Address = Annotated[str, Argument(metavar="ADDR")]
Port = Annotated[str, Argument(metavar="PORT")]
Listen = Annotated[
    str, Option(metavar="ADDR:PORT", help="A bare port is on loopback, and 0 is any free one.")
]
To = Annotated[str, Option(metavar="ADDR:PORT", help="The only address that it connects to.")]


def _group(text: str) -> Typer:
    return Typer(help=text, epilog=_WARNING, no_args_is_help=True)


app = _group("Run McTiny, TurboTLS or MinimaLT on real sockets.")
mctiny = _group("The four tools of McTiny's paper.")
turbotls = _group("Proxies that give TurboTLS to an unmodified TLS client and server.")
minimalt = _group("Proxies that carry any TCP connections through one MinimaLT tunnel.")
app.add_typer(mctiny, name="mctiny")
app.add_typer(turbotls, name="turbotls")
app.add_typer(minimalt, name="minimalt")


def _run(tool: Callable[..., None], *arguments: Any) -> None:
    """For a tool that ends by itself. If a signal ends it first, it has failed."""
    from experiments.live.runtime import run

    if run(partial(tool, *arguments)).was_signalled:
        raise Exit(130)


def _serve(tool: Callable[..., None], *arguments: Any) -> None:
    from experiments.live.runtime import run

    for name, count in sorted((+run(partial(tool, *arguments)).counters).items()):
        print(f"{count:>9} {name}", file=sys.stderr)


@mctiny.command("master", epilog=_WARNING)
def mctiny_master(state: State) -> None:
    """Add an identity to DIR/public and DIR/secret, and print its PKFILE."""
    from experiments.live.mctiny import master

    _run(master, state)


@mctiny.command("rotate", epilog=_WARNING)
def mctiny_rotate(state: State) -> None:
    """Make a new cookie key, and erase the oldest. Run it every minute."""
    from experiments.live.mctiny import rotate

    _run(rotate, state)


@mctiny.command("server", epilog=_WARNING)
def mctiny_server(state: State, address: Address, port: Port) -> None:
    """Answer any number of clients, for every identity in DIR."""
    from experiments.live.mctiny import server

    _serve(server, state, read_endpoint("ADDR:PORT", f"{address}:{port}", listens=True))


@mctiny.command("client", epilog=_WARNING)
def mctiny_client(key_file: KeyFile, address: Address, port: Port) -> None:
    """Run one key exchange, and print its time and packets."""
    from experiments.live.mctiny import client

    _run(client, key_file, read_endpoint("ADDR:PORT", f"{address}:{port}", listens=False))


@turbotls.command("server-proxy", epilog=_WARNING)
def turbotls_server_proxy(listen: Listen, to: To) -> None:
    """Take TurboTLS and plain TLS on one port, for the TLS server at --to."""
    from experiments.live.turbotls import server_proxy

    _serve(server_proxy, *read_route(listen, to))


@turbotls.command("client-proxy", epilog=_WARNING)
def turbotls_client_proxy(
    listen: Listen,
    to: To,
    wait: Annotated[
        str, Option(metavar="TIME", help="How late UDP's answer may be, before TCP takes over.")
    ] = "10ms",
) -> None:
    """Carry TLS clients to the server-proxy at --to."""
    from experiments.live.turbotls import client_proxy

    _serve(client_proxy, *read_route(listen, to), read_delay("wait", wait))


@minimalt.command("master", epilog=_WARNING)
def minimalt_master(state: State) -> None:
    """Make an identity in DIR/public and DIR/secret, and print its PKFILE."""
    from experiments.live.minimalt import master

    _run(master, state)


@minimalt.command("server-proxy", epilog=_WARNING)
def minimalt_server_proxy(state: State, listen: Listen, to: To) -> None:
    """Continue each connection of any client's tunnel by TCP, to --to."""
    from experiments.live.minimalt import server_proxy

    _serve(server_proxy, state, *read_route(listen, to))


@minimalt.command("client-proxy", epilog=_WARNING)
def minimalt_client_proxy(key_file: KeyFile, listen: Listen, to: To) -> None:
    """Carry TCP connections to the server-proxy at --to. SIGUSR1 rekeys from a new port."""
    from experiments.live.minimalt import client_proxy

    _serve(client_proxy, key_file, *read_route(listen, to))


@app.command("relay", epilog=_WARNING)
def relay_command(
    listen: Listen,
    to: To,
    rtt: Annotated[str, Option(metavar="TIME", help="Round-trip time.")] = "100ms",
    loss: Annotated[str, Option(metavar="SHARE", help="Of UDP's packets, each way.")] = "0%",
    rate: Annotated[
        str, Option("--rate", metavar="RATE", help="Of IP bytes, each way.")
    ] = "100Mbit",
) -> None:
    """Pass UDP and TCP on one port through a simulated link."""
    from experiments.live.relay import Shape, relay

    shape = Shape(read_delay("rtt", rtt), read_rate("rate", rate), share("loss", loss))
    _serve(relay, *read_route(listen, to), shape)
