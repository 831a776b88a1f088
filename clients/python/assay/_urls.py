import re
from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import SplitResult, quote, urlencode, urlsplit

from ._errors import AssayError


def server_address(url: str) -> SplitResult:
    with suppress(ValueError):
        address = urlsplit(re.sub(r"(/v1)?/*$", "", url.strip()))
        is_plain = re.fullmatch(r"[!-~]+", address.geturl()) and not re.search(r"[@?#]", url)
        if is_plain and address.scheme in ("http", "https") and address.hostname and address.port != 0:
            address.hostname.encode("idna")
            return address
    raise AssayError("The server's address (ASSAY_URL) must be like https://assay.example.com, with nothing else.")


def is_gate(path: str) -> bool:
    return re.fullmatch(r"/v1/evals/[^/]+/gate", path) is not None


def request_target(path: str, params: Mapping[str, object]) -> str:
    """Fills each `{name}` of the path from `params`, and makes a query of the rest."""
    if not re.fullmatch(r"(/[\w.:%{}-]+)+", path, re.ASCII):
        raise AssayError(f"{path!r} is not a path like '/v1/evals/{{id}}'. Give ids and the query as keywords.")
    rest = dict(params)

    def fill(placeholder: re.Match[str]) -> str:
        value = rest.pop(placeholder[1], None)
        # A server drops the dots, and the request would reach another route.
        if not isinstance(value, str | int) or value in ("", ".", ".."):
            raise AssayError(f"{value!r:.60} is not a valid {placeholder[1]} for {path}.")
        return quote(str(value), safe="")

    filled = re.sub(r"{(\w+)}", fill, path)
    if is_gate(path) and (unset := [name for name, value in rest.items() if value is None]):
        raise AssayError(f"{unset[0]} is None, so the gate would not check it. Give a value, or leave it out.")
    query = urlencode({name: _query_text(value) for name, value in rest.items() if value is not None})
    return f"{filled}?{query}" if query else filled


def _query_text(value: object) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)
