"""Fetching DGL, from an index that is a local folder with a stand-in wheel."""

import hashlib
import platform
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest

from cdrec.errors import CdrecError
from cdrec.graph import dgl_wheel
from cdrec.storage import cache_folder


def package(version):
    info = f"dgl-{version}.dist-info"
    return {
        "dgl/__init__.py": "STAND_IN = True\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: dgl\nVersion: {version}\n",
        f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: cp312-cp312-manylinux1_x86_64\n",
        f"{info}/RECORD": "",
    }


@pytest.fixture
def wheel(tmp_path, monkeypatch):
    pinned = dgl_wheel.Wheel("2.1.0", "manylinux1_x86_64", "")
    (tmp_path / "index").mkdir()
    with zipfile.ZipFile(file := tmp_path / "index" / pinned.file_name, "w") as archive:
        for name, text in package("2.1.0").items():
            archive.writestr(name, text)
    pinned = pinned._replace(sha256=hashlib.sha256(file.read_bytes()).hexdigest())
    monkeypatch.setitem(dgl_wheel.WHEELS, (platform.system(), platform.machine()), pinned)
    for name, value in (("XDG_CACHE_HOME", tmp_path / "cache"), ("PIP_NO_INDEX", 1), ("PIP_FIND_LINKS", file.parent)):
        monkeypatch.setenv(name, str(value))
    return file


def test_it_is_fetched_once_however_many_ask(wheel, caplog):
    with ThreadPoolExecutor(3) as pool:
        (found,) = {future.result() for future in [pool.submit(dgl_wheel.cached_dgl) for _ in range(3)]}
    assert "STAND_IN" in (found.folder / "dgl/__init__.py").read_text()
    wheel.unlink()
    assert dgl_wheel.cached_dgl() == found
    assert len(caplog.records) == 1


def test_a_wheel_with_another_hash_is_refused(wheel):
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("dgl/more.py", "")
    with pytest.raises(CdrecError) as refusal:
        dgl_wheel.cached_dgl()
    assert "HASHES" in refusal.value.__notes__[-1] and not list(cache_folder().rglob("*.py"))


def test_offline_the_message_says_what_to_carry_where(wheel, tmp_path):
    elsewhere = wheel.move(tmp_path / wheel.name)
    with pytest.raises(CdrecError) as refusal:
        dgl_wheel.cached_dgl()
    command, advice, _ = refusal.value.__notes__
    assert command.startswith("pip download") and f"{wheel.name} into {cache_folder()}" in advice
    elsewhere.move_into(cache_folder())
    assert (dgl_wheel.cached_dgl().folder / "dgl/__init__.py").exists()


@pytest.mark.parametrize(("version", "is_used"), [("2.4.0+cu124", True), ("0.1.3", False)])
def test_an_installed_dgl_wins_if_it_is_recent(version, is_used, tmp_path, monkeypatch):
    for name, text in package(version).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "dgl", raising=False)
    assert dgl_wheel.installed_dgl() == ((tmp_path, version) if is_used else None)
