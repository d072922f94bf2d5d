"""Real databases, each as a function from a frame and an expression to its value on every row."""

import contextlib
import glob
import os
import shutil
import sqlite3
import subprocess
import tempfile

import numpy as np
import pandas as pd
import pytest

_TYPES = {"f": "DOUBLE PRECISION", "i": "BIGINT", "b": "BOOLEAN", "M": "TIMESTAMP"}


def _enclosed(text, mark):
    return mark + text.replace(mark, mark * 2) + mark


def _literal(cell):
    if pd.isna(cell):
        return "NULL"
    if isinstance(cell, bool):
        return str(cell).upper()
    return _enclosed(str(cell), "'")


def _statements(frame, expression, types=None):
    frame = frame.assign(row_number_=np.arange(len(frame)))
    kinds = {name: _TYPES.get(frame[name].dtype.kind, "VARCHAR") for name in frame} | (types or {})
    columns = ", ".join(_enclosed(name, '"') + " " + kind for name, kind in kinds.items())
    rows = ", ".join(f"({', '.join(map(_literal, row))})" for row in frame.astype(object).itertuples(index=False))
    return [
        f"CREATE TEMPORARY TABLE t ({columns})",
        f"INSERT INTO t VALUES {rows}",
        f"SELECT {expression} FROM t ORDER BY row_number_",
    ]


def _through(connect):
    def values(frame, expression, types=None):
        with contextlib.closing(connect(":memory:")) as connection:
            for statement in _statements(frame, expression, types):
                answer = connection.execute(statement)
            return [row[0] for row in answer.fetchall()]

    return values


@contextlib.contextmanager
def duckdb():
    yield _through(pytest.importorskip("duckdb").connect)


@contextlib.contextmanager
def sqlite():
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        if ("ENABLE_MATH_FUNCTIONS",) not in connection.execute("PRAGMA compile_options").fetchall():
            pytest.skip("this SQLite was built without its mathematical functions")
    yield _through(sqlite3.connect)


@contextlib.contextmanager
def postgresql():
    """A server of its own, which listens only on a socket in a private folder."""
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default=None)
    if found is None or os.name == "nt":
        pytest.skip("install the PostgreSQL server, on a system that has Unix sockets")
    programs = os.path.dirname(os.path.realpath(found))
    user = "nobody" if os.geteuid() == 0 else None  # the server refuses to run as root
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    with tempfile.TemporaryDirectory() as folder:

        def call(program, *arguments, given=None):
            command = [f"{programs}/{program}", *arguments]
            ran = subprocess.run(
                command, input=given, capture_output=True, encoding="utf-8", user=user, cwd=folder, env=environment
            )
            assert ran.returncode == 0, ran.stderr[:2000]
            return ran.stdout

        def values(frame, expression, types=None):
            script = ";\n".join(["SET client_encoding = 'UTF8'", *_statements(frame, expression, types)])
            lines = call("psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-h", folder, "-U", "test", "postgres", given=script)
            return [float(line) if line else None for line in lines.splitlines()]

        if user:
            shutil.chown(folder, user)
        call("initdb", "-D", "data", "-U", "test", "--auth=trust", "--no-sync", "--encoding=UTF8", "--locale=C")
        options = f"-k {folder} -c listen_addresses='' -c fsync=off"
        call("pg_ctl", "start", "-w", "-D", "data", "-l", "log", "-o", options)
        try:
            yield values
        finally:
            call("pg_ctl", "stop", "-w", "-D", "data", "-m", "immediate")
