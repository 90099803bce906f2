"""The JSON interface, held to the command line as its oracle."""

import inspect
import io
import json
import os
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from server_kit import ask, upload

import cbir
from cbir.api import SearchOptions
from cbir.cli import run
from cbir.server import openapi, requests

DOCS = Path(__file__).parents[2] / "docs"


def printed(capsys, command):
    capsys.readouterr()
    assert run([*shlex.split(command)[1:], "-f", "jsonl"]) == 0
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


@pytest.mark.parametrize(
    "keywords",
    [
        {"image": "photos/103.jpg"},
        {"image": "photos/103.jpg", "method": "hsv166/chi2+blend@2", "k": 4, "rerank": "expand"},
        {"image": "photos/103.jpg", "include_self": True, "method": "hsv166", "max_distance": 0.5},
        {"image": "photos/103.jpg", "like": ["photos/201.jpg"], "unlike": "photos/104.jpg"},
        {"like": ["photos/201.jpg", "photos/202.jpg"]},
        {"image": "photos/103.jpg", "region": [10, 10, "50%", 60]},
        {"image": "photos/103.jpg", "at": "50%,50%"},
        {"image": "photos/103.jpg", "blobs": 1},
        {"color": "red@10,10,30,30,green@60,10,30,30", "relative": True},
        {"color": "#c33", "taken": "2015", "where": ["camera~canon"], "under": "photos/2015"},
        {"color": "navy", "near": [43.5, 16.4, "20km"], "tag": "zoe"},
        {"image": "photos/103.jpg", "stack": True, "one_per": "camera", "columns": "camera,width", "k": 30},
        {"text": "anna"},
    ],
    ids=lambda keywords: "-".join(keywords),
)
def test_a_search_answers_as_its_command_does(server, capsys, keywords):
    answer = ask(server, "search", keywords).json
    expected = [pytest.approx(hit, abs=1e-5) for hit in printed(capsys, answer["command"])]
    assert answer["hits"] and answer["hits"] == expected


def test_an_upload_may_be_the_body_or_part_of_an_object(server):
    with cbir.open_index() as index:
        expected = index.search("secret.jpg", k=5)
    as_body = ask(server, "search", Path("secret.jpg").read_bytes(), k=5).json["hits"]
    assert [(hit["path"], hit["distance"]) for hit in as_body] == [
        pytest.approx(tuple(hit), abs=1e-5) for hit in expected
    ]
    assert [(hit["query"], hit["rank"]) for hit in as_body] == [("-", rank) for rank in range(1, 6)]
    assert ask(server, "search", {"image": upload("secret.jpg")}, k=5).json["hits"] == as_body


def test_vectors_masks_and_lists(server, tmp_path):
    Image.open("photos/103.jpg").convert("L").point(lambda level: 255 * (level > 90)).save(
        tmp_path / "mask.png"
    )
    vector, some = cbir.describe("secret.jpg", "hsv166"), ["photos/201.jpg", "photos/500.jpg"]
    with cbir.open_index() as index:
        for keywords, expected in [
            ({"image": vector.tolist()}, index.search(vector)),
            (
                {"mask": upload(tmp_path / "mask.png")},
                index.search("photos/103.jpg", mask=tmp_path / "mask.png"),
            ),
            ({"among": [*some, "absent.jpg"]}, index.search("photos/103.jpg", among=some)),
        ]:
            assert ask(server, "search", {"image": "photos/103.jpg"} | keywords).paths == [
                hit.path for hit in expected
            ]


def test_an_approximate_search(tmp_path, capsys):
    pytest.importorskip("faiss", reason="needs the approximate extra")
    vectors, file = np.random.default_rng(0).normal(size=(1500, 16)), tmp_path / "cbir.h5"
    cbir.import_vectors("v", vectors, [f"n{number}" for number in range(len(vectors))], file, metric="l2")
    with cbir.serve(file, port=0) as server:
        refused = ask(server, "search", image="n5", approximate="true")
        assert refused.status == 409 and refused.json["error"].endswith("--approximate v")
        cbir.build_index(index=file, approximate="v")
        assert ask(server, "index").json["approximate"] == ["v"]
        answer = ask(server, "search", image="n5", approximate="true").json
    assert answer["command"].endswith("--approximate") and len(answer["hits"]) == 10
    assert answer["hits"] == printed(capsys, answer["command"])


def test_search_takes_every_keyword_of_the_library():
    library = {*inspect.signature(cbir.Index.search).parameters, *SearchOptions.__annotations__}
    assert library - {"self", "options"} <= set(requests.Search.__struct_fields__)


@pytest.mark.parametrize(
    ("route", "key", "keywords"),
    [
        ("match", "hits", {"image": "photos/crop.png"}),
        ("duplicates", "groups", {}),
        ("duplicates", "groups", {"bursts": "true"}),
        ("group", "pictures", {"n": 3, "method": "hsv166"}),
        ("group", "pictures", {"by": "time"}),
        ("audit", "findings", {"labels": "folders", "under": "photos"}),
        ("audit", "findings", {"labels": "camera", "test": "photos/2015"}),
        ("list", "pictures", {"sort": "-width,path"}),
        ("list", "pictures", {"taken": "2015"}),
    ],
)
def test_other_requests_answer_as_their_commands_do(server, capsys, route, key, keywords):
    answer = ask(server, route, **keywords).json
    assert answer[key] and answer[key] == printed(capsys, answer["command"])


def test_the_list_starts_with_the_newest_and_comes_in_pages(server, capsys):
    everything, page = ask(server, "list"), ask(server, "list", offset=2, limit=3)
    assert everything.paths[:3] == ["photos/2015/c.jpg", "photos/2015/b.jpg", "photos/2015/a.jpg"]
    undated = [os.stat(each["path"]).st_mtime_ns for each in everything.json["pictures"] if not each["taken"]]
    assert undated == sorted(undated, reverse=True)
    assert everything.json["pictures"] == printed(capsys, everything.json["command"])
    assert page.paths == everything.paths[2:5]
    assert page.json["total"] == len(everything.paths) == ask(server, "index").json["images"]


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_shown_command_survives_the_clipboard_and_the_shell(own_photos):
    name = os.fsdecode(b"photos/it's\n caf\xe9.jpg")
    os.rename("photos/100.jpg", name)
    cbir.build_index("photos", "cbir.h5")
    with cbir.serve(port=0) as server:
        command = ask(server, "search", image=name).json["command"]
    assert command.isprintable()
    words = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {command}"])
    assert os.fsdecode(words).split("\0")[:-1] == ["cbir", "query", "-i", "cbir.h5", name]


def test_advice_names_the_served_index(own_photos):
    cbir.build_index("photos", "my own.h5", ["lbp"], metadata=False)
    os.remove("photos/101.jpg")
    with cbir.serve("my own.h5", port=0) as server:
        for route, keywords, options in [
            ("search", {"color": "red"}, " -d hsv166"),
            ("search", {"image": "photos/100.jpg"}, "`"),
            ("list", {"taken": "2015"}, " --metadata"),
            ("picture", {"image": "photos/101.jpg"}, "`"),
            ("duplicates", {}, " -d blend"),
            ("group", {}, "`"),
        ]:
            answer = ask(server, route, **keywords).json
            assert f"cbir index -i 'my own.h5'{options}" in (answer.get("error") or answer["notices"][0])


def test_keywords_go_in_the_address_or_in_the_body(server):
    for route, keywords in ("list", {"taken": 2015, "limit": 2}), ("thumbnail", {"image": "photos/103.jpg"}):
        posted = ask(server, route, keywords)
        assert posted.status == 200 and posted.body == ask(server, route, **keywords).body


@pytest.mark.parametrize("body", [b"text=anna", b'--x\r\nContent-Disposition: form-data; name="image"\r\n'])
def test_a_form_is_named_as_the_fault(server, body):
    reply = ask(server, "search", body)
    assert reply.status == 400 and "--data-binary" in reply.json["error"]


def test_pictures_come_as_jpeg_without_their_tags(server):
    original = Image.open("photos/scan.tiff")
    for route in "thumbnail", "picture":
        shown = Image.open(io.BytesIO(ask(server, route, image="photos/scan.tiff").body))
        assert shown.format == "JPEG" and np.abs(np.int16(shown) - np.int16(original)).mean() < 4
        assert b"Canon" not in ask(server, route, image="photos/2015/a.jpg").body
    assert b"Canon" in Path("photos/2015/a.jpg").read_bytes()
    assert (
        max(
            Image.open(io.BytesIO(ask(server, "picture", Path("secret.jpg").read_bytes(), size=50).body)).size
        )
        == 50
    )


@pytest.mark.parametrize(
    ("body", "status", "words"),
    [
        ({}, 400, "give an image"),
        ({"colour": "red"}, 400, "did you mean 'color'"),
        ({"color": "red", "k": 0}, 400, "k"),
        ({"color": "red", "k": 10**9}, 400, "10000"),
        ({"color": "red", "where": "nothing=1"}, 400, "unknown column"),
        ({"color": "\ud800"}, 400, "unknown color"),
        ({"color": "red", "tag": ""}, 400, "holds no word"),
        ({"color": "red", "under": ""}, 404, "no pictures in the folder"),
        ({"image": 3}, 400, "image"),
        ({"image": []}, 400, "numbers"),
        ({"image": {"base64": "?"}}, 400, "base64"),
        ({"image": "photos/103.jpg", "region": [1, 2]}, 400, "X,Y,W,H"),
        ({"like": ["photos/103.jpg"] * 101}, 400, "100"),
        ({"image": "photos/103.jpg", "method": "lbp"}, 409, "cbir index -i cbir.h5 -d lbp"),
        (b"{not json", 400, "not valid JSON"),
        (b"[" * 100_000, 400, "not valid JSON"),
        (b"[1]", 400, "JSON object"),
        (b"no picture", 422, "cannot read"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_errors_are_json_with_a_fitting_status(server, body, status, words):
    reply = ask(server, "search", body)
    assert reply.status == status and words in reply.json["error"]


def test_unknown_routes_and_methods(server):
    assert [ask(server, "nothing").status, ask(server, "index", b"").status] == [404, 405]
    assert "openapi.json" in ask(server, "nothing").json["error"]


def test_the_openapi_file_is_current_and_true(server):
    def outline(document):
        schemas = document["components"]["schemas"]
        return document["paths"], {name: list(schema["properties"]) for name, schema in schemas.items()}

    served, kept = ask(server, "openapi.json").json, json.loads((DOCS / "openapi.json").read_text())
    assert outline(kept) == outline(served), "run: python -m cbir.server.openapi > docs/openapi.json"
    for name, (_, keywords, schema, _) in openapi.OPERATIONS.items():
        example = {"image": "photos/crop.png"} if keywords and "image" in keywords.__struct_fields__ else {}
        reply = ask(server, name, **example)
        assert reply.status == 200 and f"/api/{name}" in (DOCS / "serving.md").read_text()
        for key in schema.get("required", ()) if schema else ():
            needed = schema["properties"][key].get("items", {}).get("required", ())
            assert key in reply.json and (not needed or set(needed) <= set(reply.json[key][0]))


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
def test_the_command_prints_its_address_first_and_stops_cleanly(server, tmp_path):
    environment = os.environ | {"CBIR_TOKEN": "a&b", "XDG_CACHE_HOME": str(tmp_path)}
    command = [sys.executable, "-m", "cbir", "serve", "--no-open", "--port"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "env": environment}
    with subprocess.Popen([*command, "0"], **pipes) as process:
        try:
            start, _, token = process.stdout.readline().partition("/?token=")
            assert start.startswith("http://127.0.0.1:") and token == "a%26b\n"
            started = SimpleNamespace(port=int(start.split(":")[2]), token="a&b")
            assert ask(started, "search", {"color": "red"}).paths
        finally:
            process.send_signal(signal.SIGTERM)
        assert process.communicate() == ("", "serving; Ctrl-C stops it\n") and process.returncode == 0
    taken = subprocess.run([*command, str(server.port)], **pipes)
    assert taken.returncode == 1 and "already in use" in taken.stderr
