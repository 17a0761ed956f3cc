"""The pages of a HAR file. Names are compared and then dropped, and no error quotes the file.

Each object depends on one that began before it, so there is no cycle: the redirect that led to it,
or else its `_initiator`, or else the document, script or style sheet that ended last before it
began, or else the page's document.

Entries are sorted by their start and grouped by `pageref`. One without it joins the page of the
entry before, so a proxy's log is one page. Cached, blocked and unanswered requests, WebSockets, and
`data:` and `blob:` URLs are left out.

A body's size is `bodySize`, or else `_transferSize` less the headers; or `Content-Length`, if that
is less or they are missing. Without any, or where `bodySize` only repeats `content.size`, it is
`content.size` less `compression`, or else the length of the saved content. A 304 has no body, and a
POST uploads its own.
"""

import json
import re
from codecs import BOM_UTF8
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from heapq import heappop, heappush
from itertools import count
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

from experiments.workloads.pages import MAX_HOSTS, MAX_OBJECTS, MAX_PAGE_BYTES, Resource, Resources

MAX_FILE_BYTES = 1_000_000_000
MAX_ENTRIES = 200_000
_REQUEST = re.compile(r'"request"\s*:\s*(\{)')  # one in each entry, to count them before parsing
_PORTS = {"http": 80, "https": 443}
_NAMING_TYPES = ("html", "script", "css", "json")  # of those that can name other objects
_NO_BODY = (204, 304)
_NETWORK = "Network Load"  # Safari's `_fetchType`, for what no cache or service worker had
_BEFORE_THE_WEB = datetime(1990, 1, 1, tzinfo=UTC).timestamp()


@dataclass(frozen=True, slots=True, repr=False)
class _Entry:
    page: str | None
    start: float | None
    """In seconds."""
    duration: float
    url: str
    host: tuple[str, int | None] | None
    """None if nothing was fetched."""
    size: int | None
    upload: int
    redirect: str | None
    initiator: str | None
    names_others: bool


def read(path: Path) -> list[Resources]:
    """Those that fetched anything, in the order that they began. Raises `ValueError`."""
    entries = _field(_parse(path), "log", "entries")
    if not isinstance(entries, list):
        raise ValueError("it is JSON, but no HAR file: it has no list at log.entries")
    for number, entry in enumerate(entries, 1):
        if not isinstance(entry, _Entry):
            raise ValueError(f"entry {number} has no request with a url")
        if entry.start is None and entry.host:
            raise ValueError(f"entry {number} has no startedDateTime like 2024-05-01T12:00:00.000Z")
    timed = _in_order(entries)
    name = next((entry.page for entry in timed if entry.page), None)
    groups: dict[str | None, list[_Entry]] = {}
    for entry in timed:
        groups.setdefault(name := entry.page or name, []).append(entry)
    pages = [page for group in groups.values() if (page := tuple(_resources(group)))]
    if not pages:
        raise ValueError(
            f"none of its {len(entries):,} entries came over the network by HTTP. "
            "Load the page with the browser's cache off, and save it again"
        )
    if all(entry.size is None for entry in entries if entry.host):
        raise ValueError("no response in it has a size. Save it again, with sizes or with content")
    for number, page in enumerate(pages, 1):
        _check(number, page)
    return pages


def _in_order(entries: list[_Entry]) -> list[_Entry]:
    """Safari gives no time to what its memory cache had. It dates a redirect from 1970, and the
    entry that it led to from the first request.
    """
    starts = {each.url: each.start for each in reversed(entries) if each.start}
    timed = deque[_Entry]()
    for entry in reversed(entries):
        if entry.start is None:
            continue
        if entry.redirect in starts and entry.start < _BEFORE_THE_WEB < starts[entry.redirect]:
            starts[entry.url] = starts[entry.redirect] - 1e-6
            entry = replace(entry, start=starts[entry.url])
        timed.appendleft(entry)
    return sorted(timed, key=lambda entry: entry.start or 0)


def _check(number: int, page: Resources) -> None:
    for found, limit, what in (
        (len(page), MAX_OBJECTS, "objects"),
        (1 + max(each.host for each in page), MAX_HOSTS, "hosts"),
        (sum(each.size + each.upload for each in page), MAX_PAGE_BYTES, "bytes"),
    ):
        if found > limit:
            raise ValueError(f"page {number} is past the limit of {limit:,} {what}")


def _resources(entries: list[_Entry]) -> Iterator[Resource]:
    """What waits for an entry that was not fetched waits for that one's parent."""
    numbers = count()
    hosts: dict[object, int] = {}
    by_url: dict[str | None, int | None] = {}
    redirects: dict[str, int | None] = {}  # by where they lead, until that is asked for
    loading: list[tuple[float, int]] = []  # those that can name others, by their ends
    latest = None  # of those that have ended, or else the document
    leads_to = entries[0].url
    for entry in entries:
        start = entry.start or 0
        while loading and loading[0][0] <= start:
            _, latest = heappop(loading)
        waited = parent = redirects.pop(entry.url, by_url.get(entry.initiator, latest))
        if entry.host:
            waited = next(numbers)
            host = hosts.setdefault(entry.host, len(hosts))
            yield Resource(entry.size or 0, host, parent, entry.upload)
            if entry.names_others and not entry.redirect:
                heappush(loading, (start + entry.duration, waited))
        by_url[entry.url] = waited
        if entry.redirect:
            redirects[entry.redirect] = waited
        if entry.url == leads_to:
            latest, leads_to = waited, entry.redirect or ""


def _parse(path: Path) -> object:
    """Each entry is reduced as soon as it is parsed, so that bodies and headers never pile up."""

    def reduce(found: dict[str, Any]) -> object:
        return _entry(found) if _text(found, "request", "url") else found

    size = path.stat().st_size if path.is_file() else MAX_FILE_BYTES  # a pipe has none
    if size > MAX_FILE_BYTES:
        raise ValueError(f"it is longer than the limit of {MAX_FILE_BYTES:,} bytes")
    with path.open("rb") as file:
        # Text is only compared and counted, and as Latin-1 it takes a byte for each byte.
        text = file.read(size).removeprefix(BOM_UTF8).decode("latin-1")
    if len(_REQUEST.findall(text)) > MAX_ENTRIES:
        raise ValueError(f"it is past the limit of {MAX_ENTRIES:,} entries")
    try:
        return json.loads(text, object_hook=reduce, parse_int=float, strict=False)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        cause = f"it is not JSON in UTF-8, at {where}. Is it cut short, or compressed?"
    except RecursionError:
        cause = "its JSON is nested too deeply"
    raise ValueError(cause)  # outside the handler, as the JSON error holds the whole text


def _entry(found: dict[str, Any]) -> _Entry:
    request, response = found["request"], found.get("response")
    url = _text(request, "url")
    status = _number(response, "status") or 0
    is_bare = status in _NO_BODY or _text(request, "method").upper() == "HEAD"
    is_answered = status >= 200 and _text(request, "method").upper() != "CONNECT"
    is_fetched = is_answered and not _is_cached(found, is_bare or 300 <= status < 400)
    location = _text(response, "redirectURL") or _header(response, "location")
    kind = _text(response, "content", "mimeType").lower()
    return _Entry(
        page=str(found["pageref"]) if found.get("pageref") not in (None, "") else None,
        start=_moment(_text(found, "startedDateTime")),
        duration=(_number(found, "time") or 0) / 1000,
        url=_address(url) or url[:100],
        host=_host(url) if is_fetched else None,
        size=0 if is_bare else _size(response),
        upload=int(_number(request, "bodySize") or len(_text(request, "postData", "text"))),
        redirect=_address(url, location) if location and 300 <= status < 400 else None,
        initiator=_address(_initiator(found.get("_initiator"))),
        names_others=any(word in kind for word in _NAMING_TYPES),
    )


def _is_cached(entry: dict[str, Any], may_be_empty: bool) -> bool:
    """Chrome and Safari say so. Or nothing was transferred, or no body where there is content."""
    response = entry["response"]
    body, transferred = _number(response, "bodySize"), _number(response, "_transferSize")
    if _number(response, "status") == 304:
        return False
    if entry.get("_fromCache") or _text(entry, "_fetchType") not in ("", _NETWORK):
        return True
    if transferred is not None:
        return not transferred and not body
    return body == 0 and not may_be_empty and bool(_number(response, "content", "size"))


def _size(response: object) -> int | None:
    """Of the body as it was sent. Other fields may count headers too, and a body may end early."""
    size = _transferred_size(response)
    if (length := _header(response, "content-length").strip()).isdecimal():
        return int(length[:18]) if size is None else min(size, int(length[:18]))
    return _content_size(response) if size is None else size


def _transferred_size(response: object) -> int | None:
    body = _number(response, "bodySize")
    transferred = _number(response, "_transferSize")
    content = _number(response, "content", "size")
    if body and body == content:  # Browsertime's, even for what was compressed
        return _content_size(response)
    if body or (body == 0 and not content):
        return int(body)
    if transferred:
        return int(max(transferred - (_number(response, "headersSize") or 0), 0))
    return None


def _content_size(response: object) -> int | None:
    if (content := _number(response, "content", "size")) is not None:
        return int(max(content - (_number(response, "content", "compression") or 0), 0))
    text = len(_text(response, "content", "text"))
    return (text * 3 // 4 if _text(response, "content", "encoding") == "base64" else text) or None


def _initiator(given: object) -> str:
    """WebPageTest gives a URL. Chrome gives the parser's, or a script's stack and its callers'."""
    if url := given if isinstance(given, str) else _text(given, "url"):
        return url
    stack = _field(given, "stack")
    while stack:
        for frame in _items(stack, "callFrames"):
            if url := _text(frame, "url"):
                return url
        stack = _field(stack, "parent")
    return ""


def _address(url: str, reference: str = "") -> str | None:
    """One spelling for a URL of HTTP, or for where a reference leads from it."""
    with suppress(ValueError):
        whole = urljoin(url, reference) if reference else url
        if host := _host(whole):
            parts = urlsplit(whole)
            return f"{parts.scheme} {host} {parts.path or '/'}?{parts.query}"
    return None


def _host(url: str) -> tuple[str, int | None] | None:
    """With its port, if that is not the usual one."""
    with suppress(ValueError):
        if url[:4].lower() == "http":  # a `data:` URL may be long, and `urlsplit` keeps it
            parts = urlsplit(url)
            if parts.scheme in _PORTS and parts.hostname:
                return parts.hostname, None if parts.port == _PORTS[parts.scheme] else parts.port
    return None


def _moment(text: str) -> float | None:
    with suppress(ValueError):
        moment = datetime.fromisoformat(text.strip().upper())
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None


def _header(response: object, name: str) -> str:
    headers = _items(response, "headers")
    return next((_text(h, "value") for h in headers if _text(h, "name").lower() == name), "")


def _field(value: object, *names: str) -> Any:
    for name in names:
        value = value.get(name) if isinstance(value, dict) else None
    return value


def _text(value: object, *names: str) -> str:
    return found if isinstance(found := _field(value, *names), str) else ""


def _items(value: object, name: str) -> list[Any]:
    return found if isinstance(found := _field(value, name), list) else []


def _number(value: object, *names: str) -> float | None:
    """None for -1, null and whatever else is no amount. Some tools put numbers in quotes."""
    with suppress(TypeError, ValueError):
        if 0 <= (found := float(_field(value, *names))) < 1e18:
            return found
    return None
