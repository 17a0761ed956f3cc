"""A progress bar on standard error, for a person at a terminal and nobody else."""

from collections.abc import Iterable
from typing import TypeVar

from rich.console import Console
from rich.progress import track

T = TypeVar("T")


def progress(items: Iterable[T], title: str, total: int) -> Iterable[T]:
    console = Console(stderr=True)
    return (
        track(items, title, total, console=console, transient=True)
        if console.is_terminal
        else items
    )
