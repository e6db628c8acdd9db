"""The JSON reader: pieces, repair, salvage, containers and limits."""

import gzip
import io
import json
import os
import sys
import zipfile

import msgspec
import pytest
from hypothesis import given, strategies as st
from seeded import seeded

from tracelens_core import InputError, JsonStream, RunOptions, Source
from tracelens_core.reading import json_stream
from tracelens_core.reading.decoder_process import DecoderProcess

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd


class Record(msgspec.Struct):
    name: str = ""
    ts: int = -1
    dur: float | None = 0


def read(path, data, piece_bytes=1 << 20, **limits):
    path.write_bytes(data)
    source = Source(path, RunOptions(**limits))
    stream = JsonStream(source, {"events": Record}, piece_bytes)
    records = [msgspec.structs.astuple(record) for _, batch in stream for record in batch]
    return records, stream.header, {note.code: note.count for note in source.diagnostics}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("json") / "input"


def document(*records):
    return b'{"a": [{"b": 1}, {}], "events": [%b], "z": [{"y": 2}, {}]}' % b",\n".join(records)


HEADER = {"a": [{"b": 1}, {}], "events": [], "z": [{"y": 2}, {}]}
SOUND = b'{"name": "ok", "ts": 1}'
REPAIRS = {
    b'{"name": "f("a", "b": 1)", "ts": 2}': ('f("a", "b": 1)', 2, 0),
    b'{"name": "odd"quote", "ts": 2}': ('odd"quote', 2, 0),
    b'{"ts": 2, "name": "last"key"}': ('last"key', 2, 0),
    b'{"name": "two\nlines", "ts": 2}': ("two lines", 2, 0),
    b'{"name": "a\x01b", "ts": 2}': ("a\ufffdb", 2, 0),
    b'{"name": "a\xffb", "ts": 2}': ("a\ufffdb", 2, 0),
    b'{"name": "a\\ud800b", "ts": 2}': ("a\ufffdb", 2, 0),
    rb'{"name": "torch\nn\modules", "ts": 2}': (r"torch\nn\modules", 2, 0),
    rb'{"name": "C:\dir\", "ts": 2}': ("C:\\dir\\", 2, 0),
    b'{"name": "a", "dur": inf, "ts": 2}': ("a", 2, None),
    b'{"name": "a", "dur": -nan, "ts": 2}': ("a", 2, None),
    b'{"name": "a", "args": {"a": mesh_dp:0, "b": [a]}, "ts": 2}': ("a", 2, 0),
    b'{"name": "a", "dur": NaN, "ts": 2}': ("a", 2, None),
    b'{"name": "a", "args": {"group": , "text": default pg}, "ts": 2}': ("a", 2, 0),
}


@pytest.mark.parametrize("broken", REPAIRS)
@pytest.mark.parametrize("last", [False, True])
def test_a_broken_record_is_repaired_and_counted(path, broken, last):
    after = [] if last else [SOUND]
    records, header, notes = read(path, document(SOUND, broken, *after))
    assert records == [("ok", 1, 0), REPAIRS[broken], *[("ok", 1, 0)] * len(after)]
    assert (header, notes) == (HEADER, {"repaired_events": 1})


@pytest.mark.parametrize(
    "hopeless", [b'{"name" ??? [}', b"17", b'{"args": %b}' % (b"[" * 9999 + b"]" * 9999)]
)
def test_a_hopeless_record_costs_only_itself(path, hopeless):
    records, header, notes = read(path, document(SOUND, hopeless, SOUND))
    assert (len(records), records[0], records[2]) == (3, ("ok", 1, 0), ("ok", 1, 0))
    assert header == HEADER
    # Newer Pythons decode deeper, and then the deep record is simply sound.
    assert notes == {"dropped_events": 1} or (not notes and len(hopeless) > 100)


def test_numbers_as_text_are_read_and_a_wrong_type_costs_only_its_field(path):
    records, _, notes = read(path, document(b'{"ts": "7"}', b'{"ts": 8, "dur": "N/A"}'))
    assert (records, notes) == ([("", 7, 0), ("", 8, 0)], {"unreadable_fields": 1})


def test_a_broken_header_section_is_skipped(path):
    data = b'{"log": ["a "b" c", ], "rank": {"n": 3}, "events": [%b], "last": 1}' % SOUND
    records, header, notes = read(path, data)
    assert (len(records), header["rank"], header["last"]) == (1, {"n": 3}, 1)
    assert notes == {"broken_header": 1}


def test_a_blank_value_in_the_header_costs_only_itself(path):
    _, header, notes = read(path, b'{"info": {"desc": , "rank": 3}, "events": []}')
    assert (header["info"], notes) == ({"desc": None, "rank": 3}, {"broken_header": 1})


def test_a_log_line_after_the_document_is_passed_over(path):
    assert read(path, document(SOUND) + b"\nDone [rank 0]")[1:] == (HEADER, {"trailing_text": 1})


@pytest.mark.parametrize(
    "mix",
    [
        lambda one: one + one,  # appended
        lambda one: one + one[len(one) // 2 :],  # a short trace over a longer one
        lambda one: one[: one.rindex(SOUND)] + one,  # started again between two records
        lambda one: one[: one.rindex(SOUND) + 12] + one,  # and within one
    ],
)
def test_several_writers_are_refused(path, mix):
    with pytest.raises(InputError, match="several ranks wrote to one path"):
        read(path, mix(document(*[SOUND] * 10)))


tricky_text = st.lists(st.sampled_from(["}, {", '"', "\\", "]", "é", '"events": [', "x"])).map(
    "".join
)
sound_records = st.builds(
    lambda name, ts, nested: json.dumps(
        {"name": name, "args": [{"a": 1}] * nested, "ts": ts}
    ).encode(),
    tricky_text,
    st.integers(0, 99),
    st.integers(0, 6),
)
any_records = st.one_of(sound_records, st.sampled_from(list(REPAIRS)), st.just(b'{"a" [}'))


@seeded
@given(st.lists(sound_records, max_size=12), st.integers(1, 300))
def test_sound_records_equal_json_loads_wherever_the_cuts_fall(path, records, piece_bytes):
    expected = [(r["name"], r["ts"], 0) for r in map(json.loads, records)]
    assert read(path, document(*records), piece_bytes) == (expected, HEADER, {})


def in_members(data, size):
    """Gzip members arrive one by one, so that the buffer too ends anywhere."""
    return b"".join(gzip.compress(data[at : at + size], 1) for at in range(0, len(data), size))


@seeded
@given(st.lists(any_records, max_size=12), st.integers(1, 300), st.integers(7, 90))
def test_damage_is_judged_alike_wherever_the_cuts_fall(path, records, piece_bytes, member_bytes):
    data = document(*records)
    assert read(path, in_members(data, member_bytes), piece_bytes) == read(path, data)


def test_a_file_cut_at_any_byte_keeps_its_complete_records(path):
    parts = [
        json.dumps({"name": "}, {", "args": {"a": [{}, {}]}, "ts": n}).encode() for n in range(3)
    ]
    data = document(*parts)
    for size in range(1, len(data)):
        records, _, notes = read(path, data[:size])
        complete = [("}, {", n, 0) for n, part in enumerate(parts) if part in data[:size]]
        assert [record for record in records if record[1] >= 0] == complete, size
        assert notes, size


def zipped(*members):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        for name, data in members:
            file.writestr(name, data)
    return archive.getvalue()


@pytest.mark.parametrize(
    "wrap",
    [
        gzip.compress,
        lambda data: in_members(data, 2) + b"\0" * 512,
        zstd.compress,
        lambda data: zstd.compress(data[:9]) + zstd.compress(data[9:]),
        lambda data: zipped(("__MACOSX/._t.json", b"junk"), ("t.json.gz", gzip.compress(data))),
        lambda data: b"\xef\xbb\xbf" + data,
        lambda data: gzip.compress(data.decode().encode("utf-16")),
        lambda data: data.decode().encode("utf-16-le"),
        lambda data: data.decode().encode("utf-16-be"),
    ],
)
def test_containers_and_encodings_go_by_content(path, wrap):
    assert read(path, wrap(document('{"name": "µ"}'.encode()))) == ([("µ", -1, 0)], HEADER, {})


@pytest.mark.parametrize("pack", [gzip.compress, zstd.compress])
def test_a_cut_container_is_salvaged(path, pack):
    data = pack(document(*(b'{"ts": %d}' % (n * 7919 % 100_003) for n in range(40_000))))
    records, _, notes = read(path, data[: len(data) * 2 // 3])
    assert 10_000 < len(records) < 40_000
    assert [ts for _, ts, _ in records] == [n * 7919 % 100_003 for n in range(len(records))]
    assert notes == {"damaged_container": 1, "partial_trace": 1}


@pytest.mark.parametrize(
    ("data", "limits", "message"),
    [
        (lambda: zipped(("a", b"1"), ("b", b"2")), {}, "holds 2 files"),
        (lambda: zipped(("a", b"1" * 99))[:-30], {}, "zip cannot be read"),
        (lambda: b'{"events": ' + b"[" * 50_000, {}, "--max-json-depth"),
        (lambda: b'[{"name": "' + b"x" * (3 << 20), {"max_event_mb": 2}, "--max-event-mb"),
        (lambda: b'{"log": "' + b"x" * (3 << 20), {"max_event_mb": 2}, "--max-event-mb"),
        (lambda: zstd.compress(b"[" + b" " * (40 << 20)), {}, "--max-inflation"),
    ],
)
def test_refusals_name_the_file_and_the_way_out(path, data, limits, message):
    with pytest.raises(InputError, match=f"input: .*{message}"):
        read(path, data(), **limits)


def test_a_raised_limit_lets_the_file_through(path):
    data = document(b'{"name": "%b", "ts": 5}' % (b"x" * (3 << 20)))
    assert [ts for _, ts, _ in read(path, data, max_event_mb=4)[0]] == [5]


@pytest.fixture
def with_workers(monkeypatch):
    """Reads as for a large file on three cores, once the workers have started."""
    monkeypatch.setattr(json_stream, "decoders_for", lambda _: 3)
    monkeypatch.setattr(DecoderProcess, "is_ready", lambda process: not process._started.result())

    def read_shared(path, data, die=False, **limits):
        path.write_bytes(data)
        source, here = Source(path, RunOptions(**limits)), os.getpid()

        # Local, so that they reach the workers by value: this module cannot be imported there.
        def digest(records, diagnostics):
            if die and records and os.getpid() != here:
                os._exit(1)
            os.write(1, b"a plugin may print")
            diagnostics.info("digested", "", len(records))
            return os.getpid(), [record.get("ts", -1) for record in records]

        stream = JsonStream(source, {"events": dict}, 1000)
        batches = [batch for _, batch in stream.map(digest)]
        times = [time for _, times in batches for time in times]
        counts = {note.code: note.count for note in source.diagnostics}
        return times, stream.header, counts, {pid for pid, _ in batches} - {here}

    return read_shared


def test_workers_give_every_record_once_and_in_order_around_damage(path, with_workers):
    forms = {
        700: b'{"name": "odd"quote", "ts": %d}',
        11_000: b'{"name": "}, {\\"name\\": }, {", "ts": %d}',
        11_500: b'{"name": "a", "in": [{"name": 1}, {"name": 2}, {"name": 3}], "ts": %d}',
    }
    records = [forms.get(n % 12_000, b'{"name": "ok", "ts": %d}') % n for n in range(36_000)]
    times, header, counts, workers = with_workers(path, document(*records))
    assert times == list(range(36_000)) and header == HEADER and workers
    assert counts == {"digested": 36_000, "repaired_events": 3}


@pytest.mark.parametrize("how", [{"die": True}, {"jobs": 1}])
def test_the_reader_does_without_workers_that_die_or_are_not_wanted(path, with_workers, how):
    times, _, counts, workers = with_workers(path, document(*[SOUND] * 500), **how)
    assert (times, counts, workers) == ([1] * 500, {"digested": 500}, set())


@pytest.mark.parametrize("is_corrupt", [True, False])
def test_garbled_text_ends_the_read_only_if_the_checksum_fails(path, is_corrupt):
    text = document(SOUND, *[b'{"name"a "x"a "ts"}'] * 20, SOUND) + b" " * (3 << 20)
    data = bytearray(gzip.compress(text, compresslevel=0))
    data[-8] ^= is_corrupt  # in the checksum, which is read long after the events
    records, _, counts = read(path, bytes(data))
    assert counts["dropped_events"] == (8 if is_corrupt else 20)
    assert records.count(("ok", 1, 0)) == (1 if is_corrupt else 2)
    assert counts.get("damaged_container", 0) == is_corrupt


def test_each_damaged_file_of_an_input_is_counted(tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    for file in first, second:
        file.write_bytes(gzip.compress(document(SOUND))[:-4])
    source = Source(first)
    for each in source, source.companion(second):
        assert each.head == b"".join(each.chunks()) == document(SOUND)
    assert {note.code: note.count for note in source.diagnostics} == {"damaged_container": 2}
