"""What the real server does not do on request, from a stand-in on loopback."""

import json
import os
import socket
import tempfile
import threading
import traceback
import unittest
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

from assay import ApiError, Assay, AssayConnectionError, AssayError

KEY = "assay_sk_for_the_stand_in"
DROP = b""
SILENCE = None


def reply(status, body=b"{}", *headers):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    if not body.endswith(b"}"):
        # The stand-in hangs up after it, and the client must not send its next try on that connection.
        headers = (*headers, "Connection: close")
    return "\r\n".join([f"HTTP/1.1 {status} -", f"Content-Length: {len(body)}", *headers, "", ""]).encode() + body


def fault(status, *headers):
    return reply(status, {"error": {"code": "c", "message": "No.", "param": None, "request_id": "r"}}, *headers)


OK = reply(200, {"id": "x"})


class Scripted(BaseHTTPRequestHandler):
    """Sends the server's `replies` in turn. After one that is empty or cut short, it hangs up."""

    protocol_version = "HTTP/1.1"

    def answer(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.seen.append({"path": self.path, "headers": self.headers, "body": body, "socket": self.connection})
        answer = self.server.replies.pop(0)
        if answer is SILENCE:
            self.rfile.read()
        else:
            self.wfile.write(answer)
        self.close_connection = not (answer or b"").endswith(b"}")

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer  # noqa: N815


class FaultTest(unittest.TestCase):
    def setUp(self):
        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Scripted)
        self.seen = self.server.seen = []
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()
        self.addCleanup(self.server.server_close)
        self.addCleanup(self.server.shutdown)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        self.sleep = mock.patch("time.sleep").start()
        self.addCleanup(mock.patch.stopall)

    def client(self, *replies, **options):
        self.server.replies = list(replies)
        self.seen.clear()
        client = Assay(**{"url": self.url, "api_key": KEY, **options})
        self.addCleanup(client.close)
        return client

    def pauses(self):
        return [call.args[0] for call in self.sleep.call_args_list]

    def test_a_run_is_started_again_under_the_same_key(self):
        client = self.client(DROP, fault(503), reply(502, b"Bad gateway"), OK, OK)
        self.assertEqual(client.evals.runs.create(suite_id="evs_1").id, "x")
        client.evals.create(baseline_model="gpt")
        keys = [request["headers"]["idempotency-key"] for request in self.seen]
        self.assertEqual((len(set(keys[:4])), len(set(keys))), (1, 2))
        self.assertEqual(self.pauses(), [0.2, 0.4, 0.8])

    def test_other_writes_are_not_sent_twice(self):
        for method in ("post", "patch", "delete"):
            for answer, error in [(DROP, AssayConnectionError), (fault(503), ApiError)]:
                send = getattr(self.client(answer, OK), method)
                with self.assertRaises(error):
                    send("/v1/keys") if method == "delete" else send("/v1/keys", {})
                self.assertEqual(len(self.seen), 1)

    def test_a_429_is_retried_when_the_server_says_and_with_the_whole_upload(self):
        slow_down = [fault(429, f"Retry-After: {after}") for after in (2, 600, -1)]
        self.client(*slow_down, OK).evals.datasets.upload(b"input\nHello\n")
        self.assertEqual(self.pauses(), [2, 10, 0.8])
        self.assertIn(b"input\nHello\n", self.seen[0]["body"])
        self.assertEqual(self.seen[3]["body"], self.seen[0]["body"])

    def test_retries_end(self):
        for answer, tries in [(fault(500), 3), (fault(404), 1)]:
            with self.assertRaises(ApiError):
                self.client(*[answer] * 5, max_retries=2).get("/v1/evals")
            self.assertEqual(len(self.seen), tries)

    def test_a_redirect_is_not_followed(self):
        for status in (301, 302, 303, 307, 308):
            with self.assertRaisesRegex(AssayConnectionError, "a redirect to .*/elsewhere"):
                self.client(reply(status, b"", f"Location: {self.url}/elsewhere"), OK).evals.gate("evr_1")
            self.assertEqual(len(self.seen), 1)

    def test_what_is_not_assay_is_never_a_pass(self):
        for answer in (reply(200, b"OK"), reply(200, b"true"), reply(404, {"error": "none"}), reply(412, b"\xff")):
            with self.assertRaisesRegex(AssayConnectionError, "not as Assay does"):
                self.client(answer).evals.gate("evr_1")
        for body in ({"ok": True}, {"pass": "false"}):
            self.assertFalse(self.client(reply(200, body)).evals.gate("evr_1"))

    def test_a_server_that_is_down_gives_one_line(self):
        with socket.socket() as unserved:
            unserved.bind(("127.0.0.1", 0))
            url = f"http://127.0.0.1:{unserved.getsockname()[1]}"
            with self.assertRaises(AssayConnectionError) as caught:
                self.client(url=url).evals.get("evr_1")
        self.assertEqual(
            traceback.format_exception(caught.exception, limit=0),
            [
                f"assay.AssayConnectionError: Assay did not answer at {url} (Connection refused). "
                "Check the address, and that the server is running.\n"
            ],
        )

    def test_a_silent_server_times_out_and_is_asked_to_hold_for_less(self):
        with self.assertRaisesRegex(AssayConnectionError, "timed out"):
            self.client(SILENCE, timeout=0.5, max_retries=0).evals.wait("evr_1")
        self.assertEqual(self.seen[0]["path"], "/v1/evals/evr_1?wait=0.25")

    def test_only_a_whole_download_replaces_a_file(self):
        chunked = b"HTTP/1.1 200 -\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{ \r\n"
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "evidence.json")
            path.write_text("earlier")
            for answer in (OK[:-3], chunked, reply(200, b"Sign in", "Content-Type: text/html")):
                with self.assertRaises(AssayConnectionError):
                    self.client(answer, max_retries=0).evals.save_evidence("evr_1", path)
                self.assertEqual((path.read_text(), list(path.parent.iterdir())), ("earlier", [path]))
            self.client(OK[:-3], OK).evals.save_evidence("evr_1", path)
            self.assertEqual(path.read_text(), '{"id": "x"}')

    def test_a_connection_is_reused_until_the_server_closes_it(self):
        client = self.client(OK, OK, OK)
        client.get("/v1/keys")
        client.post("/v1/keys")
        self.assertIs(self.seen[0]["socket"], self.seen[1]["socket"])
        self.seen[0]["socket"].shutdown(socket.SHUT_RDWR)
        self.assertEqual(client.post("/v1/keys").id, "x")

    def test_a_proxy_is_used_but_not_for_this_machine(self):
        with mock.patch.dict(os.environ, {"http_proxy": self.url}, clear=True):
            self.client(OK, url="http://assay.test").get("/v1/keys")
            self.assertEqual(self.seen[0]["path"], "http://assay.test/v1/keys")
            self.client(OK).get("/v1/keys")
            self.assertEqual(self.seen[0]["path"], "/v1/keys")
            os.environ["http_proxy"] = "ftp://user:secret@proxy.test"
            with self.assertRaisesRegex(AssayError, "^The proxy settings cannot be used"):
                self.client(url="http://assay.test")

    def test_a_closed_client_opens_another_connection(self):
        with self.client(OK, OK) as client:
            client.get("/v1/keys")
        self.assertEqual(client.get("/v1/keys").id, "x")
        self.assertIsNot(self.seen[0]["socket"], self.seen[1]["socket"])

    def test_a_path_under_the_address_is_kept(self):
        self.client(OK, url=f"{self.url}/assay/").get("/v1/evals/{id}", id="a/b", flag=False, tag="a&b")
        self.assertEqual(self.seen[0]["path"], "/assay/v1/evals/a%2Fb?flag=false&tag=a%26b")

    def test_mistakes_send_nothing(self):
        for id in ("", ".", "..", None, {"id": "evr_1"}):
            with self.assertRaisesRegex(AssayError, "is not a valid id"):
                self.client().evals.get(id)
        for path in ("v1/evals", "/v1/evals?limit=1", f"{self.url}/v1/evals"):
            with self.assertRaisesRegex(AssayError, "is not a path"):
                self.client().get(path)
        for url in (
            "",
            "localhost:8787",
            "ftp://x",
            "http://user:secret@x",
            "http://x:port",
            "http://x?a",
            "http://a b",
        ):
            with self.assertRaisesRegex(AssayError, "must be like"):
                self.client(url=url)
        with self.assertRaisesRegex(AssayError, "^The API key holds a space or a character that no key has.$"):
            self.client(api_key="assay_sk_a\nb")
        with mock.patch.dict(os.environ, ASSAY_API_KEY=""), self.assertRaisesRegex(AssayError, "Set ASSAY_API_KEY"):
            self.client(api_key=None)
        self.assertEqual(self.seen, [])
