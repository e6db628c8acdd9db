"""The index over HTTP, for this machine only."""

import contextlib
import logging
import re
from collections.abc import Callable
from typing import Any

import attrs
import flask
import waitress.server
from werkzeug.exceptions import BadRequest, HTTPException

from tracelens_core import InputError
from tracelens_index import queries
from tracelens_index.database import Database
from tracelens_index.values import text

# A web page can point a name of its own at 127.0.0.1, and would then be let read the replies.
# Any port will do, since a tunnel's may differ from ours.
_LOCAL_HOST_HEADER = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?", re.IGNORECASE)
_MAX_REQUEST_BYTES = 1 << 20
_MAX_SQLITE_BYTES = 1 << 30
_THREADS = 8
ENDPOINTS = ("GET /", "GET /health", "GET /tables", "GET /query?sql=&limit=", "POST /query")

Reply = dict[str, Any]


@attrs.frozen
class Limits:
    default_rows: int
    max_rows: int
    timeout_s: float

    def rows(self, asked: object) -> int:
        if asked is None:
            asked = self.default_rows
        if isinstance(asked, str):
            with contextlib.suppress(ValueError):
                asked = int(asked)
        if type(asked) is not int:
            raise BadRequest("limit must be a whole number.")
        return min(max(asked, 1), self.max_rows)


def serve(
    database: Database, limits: Limits, host: str, port: int, ready: Callable[[str], None]
) -> None:
    """Until interrupted. `ready` is given the URL."""
    with database.reading() as connection:  # this holds for the whole process
        connection.execute(f"PRAGMA hard_heap_limit = {_MAX_SQLITE_BYTES}")
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)  # it warns of each wait
    try:
        server: Any = waitress.server.create_server(
            _application(database, limits),
            host="127.0.0.1" if host == "localhost" else host,
            port=port,
            threads=_THREADS,
            max_request_body_size=_MAX_REQUEST_BYTES,
            max_request_header_size=_MAX_REQUEST_BYTES,
        )
    except OSError as error:
        raise InputError(f"{host}, port {port}: {error.strerror}. Give another --port.") from error
    with contextlib.closing(server):
        ready(f"http://{f'[{host}]' if ':' in host else host}:{server.effective_port}/")
        server.run()


def _application(database: Database, limits: Limits) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    app.json.sort_keys = False  # type: ignore[attr-defined]

    @app.before_request
    def check_host() -> None:
        if not _LOCAL_HOST_HEADER.fullmatch(flask.request.headers.get("Host", "")):
            raise BadRequest("The Host header must be localhost, 127.0.0.1 or [::1].")

    @app.get("/")
    def endpoints() -> Reply:
        return {"endpoints": ENDPOINTS}

    @app.get("/health")
    def health() -> Reply:
        with database.reading() as connection:
            query = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
            (size,) = connection.execute(query).fetchone()
        path = text(database.path.resolve())
        return {"ok": True, "db_path": path, "db_size_mb": round(size / 2**20, 2)}

    @app.get("/tables")
    def tables() -> Reply:
        return {"tables": queries.row_counts(database)}

    @app.route("/query", methods=["GET", "POST"])
    def query() -> Reply:
        asked = _posted() if flask.request.method == "POST" else flask.request.args.to_dict()
        sql, params = asked.get("sql"), asked.get("params")
        if not isinstance(sql, str) or not isinstance(params, list | dict | None):
            raise BadRequest("Give sql as text, and any params as a JSON array or object.")
        limit = limits.rows(asked.get("limit"))
        answer = queries.run(database, sql, params or (), limit, limits.timeout_s)
        return attrs.asdict(answer, recurse=False)

    @app.errorhandler(HTTPException)
    def refuse(error: HTTPException) -> tuple[Reply, int]:
        return {"error": error.description}, error.code or 500

    @app.errorhandler(InputError)
    def fail(error: InputError) -> tuple[Reply, int]:
        return {"error": str(error)}, 400 if isinstance(error, queries.BadQuery) else 503

    return app


def _posted() -> dict[str, Any]:
    """Whatever the content type says, since `curl -d` calls everything a form."""
    with contextlib.suppress(RecursionError):
        if isinstance(body := flask.request.get_json(force=True, silent=True), dict):
            return body
    raise BadRequest('The body must be a JSON object, such as {"sql": "SELECT 1"}.')
