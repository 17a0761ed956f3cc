"""HAR files, in the forms that browsers and tools save."""

import json
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import experiments
from experiments.config import InputError, parse
from experiments.workloads import Page, har
from experiments.workloads.pages import Resource
from tests.support import shared

SECRET = "xyzzy"


def entry(url, start=0, time=10, kind="image/png", response=(), **more):
    sizes = {"status": 200, "headersSize": 200, "bodySize": 1000}
    return {
        "startedDateTime": f"2024-05-01T12:00:{start / 1000:06.3f}Z",
        "time": time,
        "request": {"method": "GET", "url": url if ":" in url else f"https://{url}"},
        "response": sizes | {"content": {"size": 4000, "mimeType": kind}} | dict(response),
    } | more


def moved(url, to, start):
    response = {"status": 302, "redirectURL": to, "bodySize": 0, "content": {"size": 0}}
    return entry(url, start, response=response)


def save(folder, data):
    if isinstance(data, list):
        data = json.dumps({"log": {"entries": data}})
    (path := folder / "saved.har").write_bytes(data.encode() if isinstance(data, str) else data)
    return path


def read(folder, data):
    return har.read(save(folder, data))


def parents(folder, *entries):
    (page,) = read(folder, list(entries))
    return [each.parent for each in page]


DOCUMENT = entry("a.test/", kind="text/html")


def test_redirects_come_first_then_initiators_then_times(tmp_path):
    stack = {"callFrames": [{"url": ""}], "parent": {"callFrames": [{"url": "https://b.test/1"}]}}
    assert parents(
        tmp_path,
        moved("http://a.test", "https://A.test:443/", 0),
        moved("a.test/", "en#top", 20),
        entry("a.test/en", 40, 100, "text/html"),
        entry("b.test/1", 50, 100, "text/javascript"),  # while the document still arrives
        entry("b.test/2", 60, 100, "text/css"),
        entry("a.test/3", 155),
        entry("a.test/4", 200),  # the image that ended last names nothing
        entry("a.test/5", 210, _initiator={"type": "parser", "url": "https://a.test/en"}),
        entry("a.test/6", 220, _initiator={"type": "script", "stack": stack}),
        entry("a.test/7", 230, _initiator="https://b.test/1"),
        moved("a.test/8", "/9", 240) | {"_initiator": {"type": "other"}},
        entry("a.test/9", 260, _initiator="https://a.test/en"),
    ) == [None, 0, 1, 2, 2, 3, 4, 2, 3, 3, 4, 10]


def test_safari_s_redirects_come_just_before_where_they_led(tmp_path):
    def undated(url, to):
        return moved(url, to, 0) | {"startedDateTime": "1970-01-01T00:00:00.250Z"}

    assert parents(
        tmp_path,
        undated("http://a.test/", "https://a.test/"),
        DOCUMENT | {"_fetchType": "Network Load"},
        entry("a.test/1", 20),
        undated("b.test/2", "/3"),
        undated("b.test/3", "/4"),
        entry("b.test/4", 30),
    ) == [None, 0, 1, 1, 3, 4]


def test_a_repeated_url_is_fetched_again_and_makes_no_cycle(tmp_path):
    loop = [moved("a.test/", "/", 0), moved("a.test/", "/", 20), entry("a.test/", 40)]
    each_other = [entry(f"a.test/{n}", 60, _initiator=f"https://a.test/{1 - n}") for n in (0, 1)]
    assert parents(tmp_path, *loop, *each_other) == [None, 0, 1, 2, 3]


@pytest.mark.parametrize(
    "change",
    [
        {"_fromCache": "disk"},
        {"_fetchType": "Disk Cache"},
        {"_fetchType": "Memory Cache", "startedDateTime": ""},
        {"response": {"status": 200, "bodySize": -1, "_transferSize": 0}},
        {"response": {"status": 200, "bodySize": 0, "content": {"size": 900}}},
        {"response": {"status": 0, "bodySize": -1, "_error": "net::ERR_BLOCKED_BY_CLIENT"}},
        {"response": {"status": -1}},
        {"response": {"status": 101}},
        {"response": None},
        {"request": {"method": "CONNECT", "url": "https://c.test"}},
        *(
            {"request": {"url": url}}
            for url in ("data:,x", "blob:https://c.test/1", "wss://c.test")
        ),
    ],
)
def test_what_was_not_fetched_is_left_out_and_its_children_stay(tmp_path, change):
    child = entry("b.test/", 40, _initiator="https://c.test/")
    found = read(tmp_path, [DOCUMENT, entry("c.test/", 20, kind="text/css") | change, child])
    assert found == [(Resource(1000), Resource(1000, 1, 0))]


@pytest.mark.parametrize(
    ("response", "size"),
    [
        ({"bodySize": "700"}, 700),
        ({"bodySize": -1, "_transferSize": 900}, 700),
        ({"bodySize": None, "headersSize": -1, "_transferSize": 900}, 900),
        ({"bodySize": -1, "headers": [{"name": "Content-Length", "value": "650"}]}, 650),
        ({"bodySize": -1, "content": {"size": 4000, "compression": 3200}}, 800),
        ({"bodySize": 4000, "content": {"size": 4000, "compression": 3200}}, 800),
        ({"bodySize": 850, "headers": [{"name": "content-length", "value": "650"}]}, 650),
        ({"bodySize": 300, "headers": [{"name": "content-length", "value": "650"}]}, 300),
        ({"bodySize": -1, "_transferSize": -1}, 4000),
        ({"bodySize": -1, "content": {"size": -1, "text": "AAAA" * 9, "encoding": "base64"}}, 27),
        ({"bodySize": -1, "content": None}, 0),
        ({"status": 304, "bodySize": 0, "_transferSize": 0}, 0),
        ({"status": 304, "bodySize": 4000}, 0),
        ({"status": 404}, 1000),
    ],
)
def test_a_size_comes_from_the_first_field_that_has_it(tmp_path, response, size):
    (page,) = read(tmp_path, [DOCUMENT, entry("a.test/x", 20, response=response)])
    assert page[1].size == size


@pytest.mark.parametrize("body", [{"bodySize": 5}, {"bodySize": -1, "postData": {"text": "a=b&c"}}])
def test_a_post_has_its_body(tmp_path, body):
    post = DOCUMENT | {"request": {"method": "POST", "url": "https://a.test/"} | body}
    assert read(tmp_path, [post]) == [(Resource(1000, upload=5),)]


def test_pages_and_entries_are_taken_in_order_of_time(tmp_path):
    dates = [
        "2024-05-01T14:00:01.5+02:00",
        "2024-05-01T07:00:02.1234567-0500",
        "2024-05-01 12:00:03",
    ]
    later = [
        entry("b.test/", response={"bodySize": size}) | {"startedDateTime": date, "pageref": name}
        for size, date, name in zip((1, 2, 3), dates, (7, None, 7), strict=True)
    ]
    empty = entry("data:,x", 500, pageref="empty")
    found = read(tmp_path, [*reversed(later), empty, DOCUMENT | {"pageref": "z"}])
    assert [[each.size for each in page] for page in found] == [[1000], [1, 2, 3]]


def test_a_file_reads_the_same_with_a_byte_order_mark_and_under_any_name(tmp_path):
    text = json.dumps({"log": {"entries": [entry("é.test/☃")]}}, indent=1, ensure_ascii=False)
    path = save(tmp_path, f"\n{text}".replace("\n", "\r\n").encode("utf-8-sig"))
    assert Page(file=str(path.rename(tmp_path / "saved.json"))).resources == (Resource(1000),)


WHOLE = json.dumps({"log": {"entries": [entry(f"{SECRET}.test/")]}})


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ("", "not JSON"),
        (WHOLE[:130], "line 1, column .* cut short"),
        (WHOLE.encode("utf-16"), "not JSON in UTF-8"),
        ("[" * 100_000, "nested too deeply"),
        ('{"log": null}', "no HAR file"),
        ([], "none of its 0 entries"),
        ([entry(f"{SECRET}.test/", _fromCache="disk")], "cache off"),
        ([entry("a.test/", response={"bodySize": -1, "content": {}})], "no response .* a size"),
        ([DOCUMENT, {"request": SECRET}], "entry 2 has no request"),
        ([DOCUMENT | {"startedDateTime": SECRET}], "entry 1 has no startedDateTime"),
        ([entry(f"{n}.{SECRET}.test/") for n in range(1001)], "limit of 1,000 hosts"),
        ([entry("a.test/", response={"bodySize": 10**9})], "limit of 500,000,000 bytes"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "",
)
def test_a_bad_file_is_refused_with_its_cause_and_none_of_its_text(tmp_path, data, message):
    with pytest.raises(InputError, match=message) as refusal:
        parse(Page, {"file": save(tmp_path, data)})
    assert SECRET not in str(refusal.value)


@pytest.mark.parametrize("limit", ["MAX_FILE_BYTES", "MAX_ENTRIES", "MAX_OBJECTS"])
def test_each_limit_is_kept(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(har, limit, 2)
    with pytest.raises(ValueError, match="limit of 2 "):
        read(tmp_path, [DOCUMENT] * 3)


def test_a_file_with_no_size_is_read_only_up_to_the_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(har, "MAX_FILE_BYTES", 1000)
    (endless := tmp_path / "endless.har").symlink_to("/dev/zero")
    with pytest.raises(ValueError, match="JSON"):
        har.read(endless)


def test_a_small_file_takes_little_memory(tmp_path):
    """A read of up to the limit would set that much aside."""
    tracemalloc.start()
    read(tmp_path, [DOCUMENT])
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 10_000_000


_URLS = st.sampled_from(["https://a/", "https://b/", "/", "http://[", "http://a:x/", "data:,"])
_ANY = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=4) | _URLS,
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["url", "stack", "size", "text", "callFrames"]), inner)
    ),
    max_leaves=3,
)


def _changes(*names):
    return st.dictionaries(st.sampled_from(names), _ANY, max_size=3)


_ENTRIES = st.builds(
    lambda url, start, status, response, more: (
        entry(url if ":" in url else "a/", start, 5, "text/html", {"status": status} | response)
        | more
    ),
    _URLS,
    st.integers(0, 20),
    st.sampled_from([200, 302]),
    _changes("status", "bodySize", "_transferSize", "content", "redirectURL", "headers"),
    _changes("time", "pageref", "_initiator", "_fromCache", "response", "startedDateTime"),
)


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(st.lists(_ENTRIES, max_size=6))
def test_any_entries_give_trees_or_our_own_refusal(tmp_path_factory, entries):
    try:
        pages = read(tmp_path_factory.getbasetemp(), entries)
    except ValueError as error:
        assert str(error).startswith(("entry ", "none of its", "no response", "page "))
        return
    for page in pages:
        assert page[0].host == 0
        for number, each in enumerate(page):
            assert each.size >= 0 and (each.parent is None or each.parent < number)


def test_no_name_cookie_or_header_reaches_what_is_stored(tmp_path):
    pairs = [{"name": SECRET, "value": SECRET}]
    private = {"headers": pairs, "cookies": pairs, "postData": {"text": SECRET}}
    entries = [
        entry(f"{SECRET}.test/{SECRET}?{n}", n, pageref=f"{SECRET}{n % 2}") for n in range(4)
    ]
    for each in entries:
        each["request"] |= private
        each["response"] |= private
    log = {"pages": [{"id": f"{SECRET}0", "title": SECRET}], "entries": entries}
    file = save(tmp_path, json.dumps({"log": log}))
    scenario = tmp_path / "load.toml"
    scenario.write_text('protocols = ["tcp"]\n[workload]\nkind = "page"\nfile = "saved.har"')
    out = tmp_path / "out"
    assert experiments.run(scenario, jobs=1, out=out / "run").table["page"].tolist() == [1, 2]
    experiments.compare("tcp", workload="page", file=file, pcap=out).to_csv(out / "rows.csv")
    stored = [path for path in out.rglob("*") if path.is_file()]
    assert {".csv", ".pcapng", ".png"} <= {path.suffix for path in stored}
    assert not any(SECRET.encode() in path.read_bytes() for path in stored)
    assert SECRET not in repr(Page(file=str(file)).file.pages)


@pytest.mark.parametrize(
    ("name", "objects", "hosts", "chain"),
    [("firefox-http2", 10, 2, 1), ("many-objects", 38, 6, 5), ("redirects", 22, 3, 3)],
)
def test_files_that_browsers_saved(name, objects, hosts, chain):
    (page,) = har.read(shared(f"pages/{name}.har"))
    assert (len(page), len({each.host for each in page})) == (objects, hosts)
    assert [each.parent for each in page[: chain + 1]] == [None, *range(chain)]


def test_one_page_has_the_same_sizes_from_two_browsers():
    (chrome,), (firefox,) = (
        har.read(shared(f"pages/{n}-http2.har")) for n in ("chrome", "firefox")
    )
    sizes = [sum(each.size for each in page[:10]) for page in (chrome, firefox)]  # less an icon
    assert sizes[0] == pytest.approx(sizes[1], rel=0.06)
