"""Pair definitions, and downloads from a loopback server that misbehaves on request."""

import gzip
import threading
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from helpers import cli, cli_error, cli_json

from cdrec.data import download as downloads
from cdrec.data.pairs import load_pair, shipped_pairs
from cdrec.data.synthetic import World, write_metadata
from cdrec.errors import CdrecError

CONTENT = "".join(f"u{number},i{number}\n" for number in np.random.default_rng(0).integers(10**9, size=20_000)).encode()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        fault = self.server.faults.pop(0) if self.server.faults else None
        body = self.server.files.get(self.path[1:])
        wanted = self.headers["Range"]
        self.server.ranges.append(wanted)
        if body is None or fault == "busy":
            return self.send_error(503 if fault else 404)
        tag = f'"{zlib.crc32(body)}"'
        total = len(body)
        start = int(wanted[6:-1]) if wanted and self.headers["If-Range"] == tag and fault != "no ranges" else 0
        if start >= total:
            return self.send_error(416)
        self.send_response(206 if start else 200)
        self.send_header("ETag", tag)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{total - 1}/{total}")
        if fault not in ("no length", "cut, no length"):
            self.send_header("Content-Length", total - start)
        self.end_headers()
        self.wfile.write(body[start : total // 2 if fault and fault.startswith("cut") else total])

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(downloads, "RETRY_WAITS", (0, 0))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = {"file": CONTENT}
        server.faults = []
        server.ranges = []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def fetch(server, folder):
    downloads.download(f"{server.url}/file", folder / "file")
    return (folder / "file").read_bytes()


@pytest.mark.parametrize("faults", [[], ["busy", "busy"], ["cut"], ["cut", "busy"], ["cut", "no ranges"]])
def test_it_retries_and_resumes_and_then_uses_the_cache(server, tmp_path, faults):
    server.faults = list(faults)
    assert fetch(server, tmp_path) == fetch(server, tmp_path) == CONTENT
    assert len(server.ranges) == max(len(faults) + ("no ranges" not in faults), 1)
    assert (server.ranges[-1] is not None) == ("cut" in faults)


@pytest.mark.parametrize("later", [CONTENT, CONTENT[::-1]], ids=["same", "changed"])
def test_a_later_command_resumes_only_the_same_file(server, tmp_path, later):
    server.faults = ["cut", "busy", "busy"]
    with pytest.raises(CdrecError, match="The same command resumes it"):
        fetch(server, tmp_path)
    assert not (tmp_path / "file").exists()
    server.files["file"] = later
    assert fetch(server, tmp_path) == later
    assert server.ranges[-1].startswith("bytes=")


@pytest.mark.parametrize(
    ("content", "fault", "cause"),
    [
        (None, None, "404"),
        (b'{"error": "quota exceeded"}', None, "a message in place of data"),
        (b"<html>Please log in</html>", None, "HTML page"),
        (gzip.compress(CONTENT), "cut, no length", "cut off"),
        (gzip.compress(CONTENT)[:-99], None, "cut off"),
        (CONTENT, "cut, no length", "did not say how long"),
    ],
    ids=range(6),
)
def test_nothing_doubtful_gets_the_final_name(server, tmp_path, content, fault, cause):
    server.files["file"] = content
    server.faults = [fault]
    with pytest.raises(CdrecError, match=cause):
        fetch(server, tmp_path)
    assert not (tmp_path / "file").exists()


def test_a_whole_gzip_needs_no_length(server, tmp_path):
    server.files["file"] = gzip.compress(CONTENT)
    server.faults = ["no length"]
    assert gzip.decompress(fetch(server, tmp_path)) == CONTENT


def test_two_commands_lead_to_a_papers_dataset(server, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    world = World(users=200, items=60, tastes=4)
    write_metadata(world.links(), tmp_path / "meta.gz")
    source, target = (
        frame.assign(rating=5)[["user", "item", "rating", "time"]].to_csv(header=False, index=False)
        for frame in world.events()
    )
    server.files = {
        "ratings_Cell_Phones_and_Accessories.csv": source.encode(),
        "ratings_Sports_and_Outdoors.csv": target.encode(),
        "meta_Sports_and_Outdoors.json.gz": (tmp_path / "meta.gz").read_bytes(),
    }
    assert "cdrec download" in cli_error("prepare", "phone-sport", "--out", tmp_path / "data")
    cli("download", "phone-sport", "--base-url", server.url)
    account = cli("prepare", "phone-sport", "--min-user", 4, "--out", tmp_path / "data")
    assert "items with fewer than 10 rows" in account and "users with fewer than 4 rows" in account
    facts = cli_json("audit", tmp_path / "data")
    assert (facts["name"], facts["users"]) == ("Phone to Sport", facts["shared_users"]) and facts["links"] > 0


def test_a_mirror_gives_what_the_first_host_fails_to(server, tmp_path):
    definition = tmp_path / "pair.toml"
    definition.write_text(
        f'base_url = "{server.url}/first"\nmirrors = ["{server.url}/second/"]\n'
        '[source]\nname = "A"\nreviews = "a.csv"\n[target]\nname = "B"\nreviews = "b.csv"'
    )
    server.files = {"first/a.csv": CONTENT[::-1], "second/a.csv": CONTENT}
    server.faults = ["cut", "busy", "busy"]
    message = cli_error("download", definition, "--raw", tmp_path)
    assert "first/b.csv: the server answered 404" in message and "second/b.csv: the server answered 404" in message
    assert (tmp_path / "a.csv").read_bytes() == CONTENT  # with nothing of the first host's part
    server.files["second/b.csv"] = CONTENT
    assert "second" not in cli_error("download", definition, "--raw", tmp_path, "--base-url", f"{server.url}/first")
    cli("download", definition, "--raw", tmp_path)
    assert (tmp_path / "b.csv").read_bytes() == CONTENT


def test_the_papers_pairs_exist_in_both_directions():
    papers = [
        ("Elec", "Phone"),
        ("Sport", "Cloth"),
        ("Sport", "Phone"),
        ("Elec", "Cloth"),
        ("Food", "Kitchen"),
        ("Movie", "Book"),
    ]
    expected = {f"{a}-{b}".lower(): f"{a} to {b}" for pair in papers for a, b in (pair, pair[::-1])}
    assert {key: pair.name for key, pair in shipped_pairs().items()} == expected


@pytest.mark.parametrize(
    ("ending", "cause"),
    [
        ("", r"no \[target\] table"),
        ('[target]\nname = "B"\nreviews = "../b.csv"', "plain file name"),
        ('[target]\nname = "B"\nreviews = "b.csv"\n[settings]\nmin_usr = 2', "min_usr"),
        ('[target]\nname = "B"\nreviews = "b.csv"\n[settings]\nusers = "some"', "users must be one of"),
    ],
)
def test_bad_definitions(tmp_path, ending, cause):
    (tmp_path / "pair.toml").write_text(f'[source]\nname = "A"\nreviews = "a.csv"\n{ending}')
    with pytest.raises(CdrecError, match=cause):
        load_pair(str(tmp_path / "pair.toml"))
