"""The guards, the limits and the workers. Every request goes to a server that the test has started."""

import asyncio
import io
import os
import struct
import sys
import zlib
from pathlib import Path

import pytest
from PIL import Image
from server_kit import ask, upload

import cbir
from cbir.descriptors import FAMILIES
from cbir.server import openapi
from cbir.server.live import Source
from cbir.server.refusals import MOST_BODY_BYTES, Refusal
from cbir.server.workers import Workers

PLUGIN = """
import os, time
import cbir

@cbir.descriptor("fragile", metric="l1")
def fragile(picture):
    if picture.width == 13:
        os._exit(1)
    return picture.planes.mean(axis=(1, 2))

def stall(index):
    time.sleep(60)

def hoard(index):
    kept = b"x" * (400 << 20)
    time.sleep(60)

def count(index):
    return len(index)
"""


@pytest.mark.parametrize("route", ["/", "/static/app.js", "/nothing", *openapi.OPERATIONS])
def test_every_request_needs_the_token(server, route):
    for wrong in None, "Bearer ", "Bearer wrong", "Bearer é", f"Basic {server.token}":
        reply = ask(server, route, headers={"Authorization": wrong})
        assert reply.status == 401 and "token" in reply.json["error"]
    assert ask(server, route, headers={"Authorization": None}, token="wrong").status == 401
    admitted = ask(server, route, headers={"Authorization": None}, token=server.token)
    assert admitted.status != 401 and "set-cookie" not in admitted.headers


def test_host_and_origin(server):
    def status(**headers):
        return ask(server, "index", headers=headers).status

    assert server.is_local
    for host in "other.example", "localhost.other.example", "127.0.0.1.other.example", "a@localhost", "[", "":
        assert status(Host=host) == 403
    for origin in "http://other.example", "null", "http://127.0.0.1:1":
        assert status(Origin=origin) == 403
    assert status(Origin=server.origin) == status(Host="localhost:9000") == status(Host="[::1]:80") == 200


def test_a_further_host_name(server):
    with cbir.serve(port=0, allow_hosts="photos.example") as proxied:
        assert (
            ask(
                proxied, "index", headers={"Host": "Photos.example", "Origin": "https://photos.example"}
            ).status
            == 200
        )
        assert proxied.token != server.token


@pytest.mark.parametrize(
    "path", ["secret.jpg", "photos/../secret.jpg", "{album}/secret.jpg", "cbir.h5", "photos", "", "a\0b"]
)
def test_a_file_that_is_not_indexed_is_never_read(server, album, path):
    path, own = path.format(album=album), "photos/103.jpg"
    for route in "thumbnail", "picture", "blobs", "match", "search":
        assert ask(server, route, image=path).status == 404
    for keyword in "like", "unlike":
        assert ask(server, "search", {"image": own, keyword: [path]}).status == 404
    assert ask(server, "search", {"image": own, "mask": path}).status == 400
    assert ask(server, "search", {"image": own, "among": path}).paths == []
    assert ask(server, "thumbnail", image=str(album / own)).status == 200


def test_answers_do_not_tell_what_is_on_the_disk(server, tmp_path):
    for keyword, existing in ("image", "secret.jpg"), ("under", str(tmp_path)):
        there, absent = (
            ask(server, "search", {"like": "photos/103.jpg", keyword: each}) for each in (existing, "absent")
        )
        assert there.status == 404 and there.json["error"].replace(existing, "absent") == absent.json["error"]
    for route in "/static/../app.py", "/static/..%2fapp.py", "/static/page.html":
        assert ask(server, route).status == 404


def test_an_audit_reads_no_file_of_labels(server, tmp_path):
    (file := tmp_path / "labels.csv").write_text("path,label\nphotos/103.jpg,cup\nphotos/500.jpg,wall\n")
    with cbir.open_index() as index:
        assert index.audit(file).has_labels
    refused = ask(server, "audit", labels=file)
    assert refused.status == 400 and "unknown column" in refused.json["error"]
    for keyword in "train", "test", "under":
        assert ask(server, "audit", **{keyword: tmp_path}).status == 404


def test_a_link_in_place_of_an_indexed_file_is_not_followed(own_photos, samples):
    with cbir.serve(port=0) as server:
        Path("photos/101.jpg").write_bytes((samples / "500.jpg").read_bytes())
        os.remove("photos/100.jpg")
        os.symlink(samples / "500.jpg", "photos/100.jpg")
        for route in "thumbnail", "picture", "search", "match":
            assert ask(server, route, image="photos/100.jpg").status == 404
            assert ask(server, route, image="photos/101.jpg").status == 200


def test_limits_are_refused_before_the_work(server):
    assert ask(server, "search", b"", {"Content-Length": str(MOST_BODY_BYTES + 1)}).status == 413
    Image.new("L", (1, 1)).save(stream := io.BytesIO(), "PNG")
    png = bytearray(stream.getvalue())
    png[16:24] = struct.pack(">II", 15_000, 15_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    for route in "search", "match", "picture", "blobs":
        reply = ask(server, route, bytes(png))
        assert reply.status == 413 and "200 megapixels" in reply.json["error"]


def test_a_refusal_reaches_a_client_that_is_still_sending(server):
    assert (
        ask(server, "search", bytes(30 << 20), {"Connection": "close", "Authorization": None}).status == 401
    )


def test_a_body_of_unstated_length_is_limited_too(server, monkeypatch):
    photo = Path("secret.jpg").read_bytes()
    assert ask(server, "search", iter([photo[:99], photo[99:]])).paths
    monkeypatch.setattr("cbir.server.app.MOST_BODY_BYTES", 1000)
    assert ask(server, "search", iter([photo[:2000]])).status == 413


def test_nothing_is_changed(server, album):
    def contents():
        return {
            file: (file.stat().st_mtime_ns, file.is_file() and file.read_bytes()) for file in album.rglob("*")
        }

    before = contents()
    for route in "duplicates", "group", "audit", "list":
        assert ask(server, route).status == 200
    assert ask(server, "search", {"image": upload("secret.jpg")}).paths
    assert ask(server, "thumbnail", image="photos/104.jpg").status == 200
    assert contents() == before


@pytest.fixture
def plugin(own_photos, monkeypatch):
    monkeypatch.setattr("cbir.plugins._files", {})
    Path("fragile.py").write_text(PLUGIN)
    cbir.load_plugin("fragile.py")
    yield sys.modules["cbir_plugin_fragile"]
    del FAMILIES["fragile"]


def test_a_crash_costs_one_request(plugin):
    cbir.build_index("photos", "cbir.h5", ["fragile"])
    for width in 13, 14:
        Image.new("RGB", (width, 9)).save(f"{width}.png")
    with cbir.serve(port=0) as server:
        crashed = ask(server, "search", Path("13.png").read_bytes(), method="fragile")
        assert crashed.status == 422 and "crashed" in crashed.json["error"]
        assert len(ask(server, "search", Path("14.png").read_bytes(), method="fragile").paths) == 4


@pytest.mark.parametrize(("job", "seconds", "status"), [("stall", 0.3, 504), ("hoard", 50, 413)])
def test_a_runaway_is_stopped(plugin, job, seconds, status):
    async def stays():
        return False

    async def scenario():
        workers = Workers(Source(("cbir.h5",)), 1, seconds)
        workers.memory = 300 << 20
        with pytest.raises(Refusal) as refusal:
            await workers.call(getattr(plugin, job), is_abandoned=stays)
        workers.seconds = 50
        count = await workers.call(plugin.count, is_abandoned=stays)
        await workers.close()
        return refusal.value.status, count

    assert asyncio.run(scenario()) == (status, 4)
