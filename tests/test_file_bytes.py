"""The bytes behind a table: encodings, temporary copies, limits, and files that change."""

import gzip
import os
import signal
import subprocess
import sys
import tempfile
import time

import pytest
from test_files import PLAIN, as_parquet, xlsx
from test_files_support import columns_of, opened, read, scanned

from fitline.options import ReadOptions
from fitline.support.errors import FitlineError
from fitline.tables.sources.paths import open_files

TEXT = b"a,b\n1.5,2\n3,4\n"
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and limits")


@pytest.mark.parametrize(
    ("encoding", "header"),
    [("cp949", "날짜,똠방각하,가격"), ("cp932", "面積,価格①,地域"), ("gbk", "面积,价格,地区"), ("utf-32", "é,b,c")],
)
def test_a_header_above_many_plain_rows_keeps_its_names(tmp_path, encoding, header):
    contents = (header + "\n" + "1,2.5,abc\n" * 300_000).encode(encoding)
    assert opened(tmp_path, contents).names == tuple(header.split(","))


def test_what_is_not_text_is_named(tmp_path, random):
    for contents in (random.bytes(5000), b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", TEXT.decode().encode("utf-16-le")):
        with pytest.raises(FitlineError, match="is not text"):
            read(tmp_path, contents)


def grow(path):
    path.write_bytes(path.read_bytes() + b"5,6\n")


def shrink(path):
    path.write_bytes(path.read_bytes()[:-4])


def rewrite(path):
    status = path.stat()
    time.sleep(0.02)  # past the tick of the file system's clock
    path.write_bytes(path.read_bytes().replace(b"3", b"7"))
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))


def swap(path):
    path.with_name("new").write_bytes(path.read_bytes())
    path.with_name("new").replace(path)


@posix
@pytest.mark.parametrize("change", [grow, shrink, rewrite, swap, os.unlink])
@pytest.mark.parametrize("format", ["text", "gzip", "Parquet", "workbook"])
def test_a_change_is_reported(tmp_path, change, format):
    contents = {
        "text": TEXT,
        "gzip": gzip.compress(TEXT),
        "Parquet": as_parquet(PLAIN),
        "workbook": xlsx(data=[["a", "b"], [1.5, 2], [3, 4]]),
    }
    table = opened(tmp_path, contents[format])
    reader, (part,) = table.reader({"a": None}, survey=False), table.parts()
    change(tmp_path / "data")
    with pytest.raises(FitlineError, match="data changed while"):
        scanned(table, reader, ["a"])
    with pytest.raises(FitlineError, match="data changed while"):
        table.loader()(part.payload, ["a"])


def test_packed_files_share_one_copy_and_reach_workers(tmp_path, monkeypatch):
    made, make = [], tempfile.TemporaryFile
    monkeypatch.setattr(tempfile, "TemporaryFile", lambda **options: made.append(1) or make(**options))
    contents = [TEXT, as_parquet(PLAIN), xlsx(data=[["a", "b"], [1.5, 2], [3, 4]]), TEXT.decode().encode("utf-16")]
    for at, each in enumerate(contents):
        (tmp_path / str(at)).write_bytes(gzip.compress(each))
    assert columns_of(open_files(sorted(tmp_path.iterdir()), ReadOptions()))["a"] == PLAIN["a"] * 4
    assert len(made) == 1


def in_child(folder, code):
    opening = "from fitline.options import ReadOptions\nfrom fitline.tables.sources.paths import open_files\n"
    (folder / "spare").mkdir()
    (folder / "data").write_bytes(gzip.compress(TEXT + b"5,6\n" * 100_000))
    environment = os.environ | {"TMPDIR": str(folder / "spare")}
    command = [sys.executable, "-c", opening + code]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@posix
def test_a_killed_process_leaves_no_copy(tmp_path):
    ran = in_child(tmp_path, "import os\ntable = open_files(['data'], ReadOptions())\nos.kill(os.getpid(), 9)")
    assert (ran.returncode, os.listdir(tmp_path / "spare")) == (-signal.SIGKILL, [])


@posix
def test_a_full_temporary_folder_is_named(tmp_path):
    limit = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))\n"
    last_line = in_child(tmp_path, limit + "open_files(['data'], ReadOptions())").stderr.splitlines()[-1]
    assert f"Cannot copy data to the temporary folder {tmp_path / 'spare'}" in last_line


def test_a_long_line_in_gzip_is_refused_before_the_rest_is_unpacked(tmp_path):
    with pytest.raises(FitlineError, match="limit of 16 MB"):
        read(tmp_path, gzip.compress(TEXT) + gzip.compress(b"x" * 2**20) * 20 + b"damage")


@pytest.mark.parametrize("separator", ",; ")
@pytest.mark.parametrize("title", ["", "A title\n"])
def test_a_million_columns_are_refused_on_opening(tmp_path, separator, title):
    with pytest.raises(FitlineError, match="1,000,000 columns"):
        opened(tmp_path, title + (separator.join("a" * 10**6) + "\n") * 2)


def test_a_long_cell_is_not_taken_for_columns(tmp_path):
    assert read(tmp_path, "a,b\n1,x\n2,y\n3," + "z " * 200_000 + "\n")["a"] == [1, 2, 3]
