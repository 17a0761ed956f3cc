"""One look for every figure: a protocol keeps its colour and its marker everywhere."""

from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from pathlib import Path
from zlib import crc32

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, StrMethodFormatter
from PIL import Image

from experiments.harness.errors import InputError, make_folder

# Okabe and Ito's palette, which the colour-blind can tell apart. Kin share a colour.
_LOOKS = {
    "tcp": ("#7f7f7f", "o"),
    "tfo": ("#7f7f7f", "P"),
    "tls12": ("#000000", "d"),
    "tls12-false-start": ("#000000", "x"),
    "tls13": ("#0072b2", "s"),
    "tls13-tfo": ("#56b4e9", "X"),
    "quic": ("#332288", "p"),
    "minimalt": ("#009e73", "^"),
    "tcpcrypt": ("#cc79a7", "v"),
    "tcpcrypt-rfc": ("#882255", "h"),
    "mctiny": ("#d55e00", "D"),
    "ucobs": ("#b8a900", "<"),
    "utls": ("#b8a900", ">"),
    "turbotls": ("#e69f00", "*"),
}
_SPARE = ("#aa4499", "#117733", "#661100", "#44aa99", "#999933")
INK, FAINT, FAILURE = "#222222", "#dddddd", "#c1272d"
PALETTE = ("#0072b2", "#e69f00", "#009e73", "#cc79a7")
"""For series that are not protocols."""
_FORMATS = (".png", ".pdf", ".svg")


def colour(protocol: str) -> str:
    return _look(protocol)[0]


def marker(protocol: str) -> str:
    return _look(protocol)[1]


def _look(protocol: str) -> tuple[str, str]:
    """A plug-in's follows from its name, so it too is the same in every figure."""
    mark = crc32(protocol.encode())
    return _LOOKS.get(protocol) or (_SPARE[mark % len(_SPARE)], "1234+H8"[mark % 7])


def ink_on(background: str) -> str:
    """The colour of text that can be read there."""
    red, green, blue = to_rgb(background)
    return INK if 0.3 * red + 0.59 * green + 0.11 * blue > 0.5 else "white"


@contextmanager
def styled() -> Iterator[None]:
    with mpl.rc_context(
        {
            "font.size": 9,
            "axes.spines.top": False,
            "axes.spines.right": False,
            "axes.titlesize": 9,
            "axes.axisbelow": True,
            "figure.constrained_layout.use": True,
            "figure.titlesize": 10,
            "grid.color": FAINT,
            "legend.frameon": False,
            "pdf.fonttype": 42,  # publishers refuse Type 3
            "text.parse_math": False,  # a user's file name is text, dollar signs and all
        }
    ):
        yield


def log_scale(axes: Axes, names: str) -> None:
    """For "x", "y" or "xy", with plain numbers at the ticks."""
    for name in names:
        axes.set(**{f"{name}scale": "log"})
        axis = axes.xaxis if name == "x" else axes.yaxis
        axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
        axis.set_minor_formatter(NullFormatter())


def check_destination(path: Path) -> None:
    if path.suffix.lower() not in _FORMATS:
        raise InputError(f"plot is {str(path)!r}: its name must end in {', '.join(_FORMATS)}")
    make_folder("plot", path.parent)


def png(figure: Figure, dpi: int = 110) -> bytes:
    """With a palette, a plot looks the same in a third of the bytes."""
    with styled():
        figure.savefig(raw := BytesIO(), dpi=dpi, pil_kwargs={"compress_level": 0})
    image = Image.open(raw).convert("RGB").quantize()
    image.save(out := BytesIO(), "PNG", dpi=(dpi, dpi))
    return out.getvalue()


def shown(figure: Figure) -> Figure:
    """Jupyter shows it, though pyplot never knew of it."""
    figure._repr_png_ = lambda: png(figure)  # type: ignore[attr-defined]
    return figure


def save(figure: Figure, path: Path) -> None:
    """Without a date, so that the same figure gives the same file."""
    if (suffix := path.suffix.lower()) == ".png":
        path.write_bytes(png(figure, dpi=150))
        return
    with styled():
        figure.savefig(
            path, dpi=150, metadata={"CreationDate" if suffix == ".pdf" else "Date": None}
        )
