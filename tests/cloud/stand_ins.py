"""Servers on loopback that stand in for Google's and Amazon's."""

import contextlib
import dataclasses
import http.client
import http.server
import json
import threading
import urllib.parse
import uuid


class Server(http.server.ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, handler):
        super().__init__(("127.0.0.1", 0), handler)

    def handle_error(self, request, client_address):
        pass  # clients hang up on requests that they no longer need

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


@dataclasses.dataclass
class Answer:
    status: int
    body: bytes = b""
    headers: dict = dataclasses.field(default_factory=dict)


class _Handler(http.server.BaseHTTPRequestHandler):
    """Passes each request to its server's `answer`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        answer = self.server.answer(self)
        self.send_response_only(answer.status)
        for name, value in ({"Content-Length": len(answer.body)} | answer.headers).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(answer.body)
            self.close_connection = int(answer.headers.get("Content-Length", 0)) > len(answer.body)

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_GET

    def log_message(self, *_):
        pass


class Proxy(Server):
    """Lies before an emulator, to count its requests and to spoil its answers."""

    def __init__(self, port):
        super().__init__(_Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.spoil = None  # from the request's line and the answer, to another answer
        self._port, self._one_at_a_time = port, threading.Lock()

    def answer(self, request):
        line = f"{request.command} {urllib.parse.unquote(request.path)}"
        self.requests.append(line)
        headers = {k: v for k, v in request.headers.items() if k.lower() != "expect"}
        emulator = http.client.HTTPConnection("127.0.0.1", self._port)
        with self._one_at_a_time, contextlib.closing(emulator):
            emulator.request(request.command, request.path, request.body, headers)
            response = emulator.getresponse()
            kept = {k.title(): v for k, v in response.getheaders() if k.lower() != "connection"}
            answer = Answer(response.status, response.read(), kept)
        return self.spoil(line, answer) if self.spoil else answer


class DataflowService(Server):
    """Takes jobs and template launches. `run` gets the request, and says whether it succeeded.

    `polls` are the answers to the first requests for a job's state: a state, or an HTTP status.
    The job runs once they are used up.
    """

    def __init__(self, run, polls=(), messages=()):
        super().__init__(_Handler)
        self.url = f"http://localhost:{self.server_port}"  # Beam allows plain HTTP by this name
        self.jobs, self.polls, self.messages = {}, list(polls), list(messages)
        self._run, self._requests = run, {}

    def answer(self, request):
        path = urllib.parse.urlsplit(request.path).path
        if request.command == "POST":
            job = {"id": uuid.uuid4().hex, "type": "JOB_TYPE_BATCH", "name": "seqmill"}
            self.jobs[job["id"]], self._requests[job["id"]] = job, json.loads(request.body)
            return _json({"job": job} if path.endswith(":launch") else job)
        if path.endswith("/messages"):
            return _json({"jobMessages": self.messages})
        job = self.jobs[path.rpartition("/")[2]]
        if self.polls:
            if isinstance(poll := self.polls.pop(0), int):
                return _json({"error": {"code": poll, "message": "Not now"}}, poll)
            return _json(job | {"currentState": f"JOB_STATE_{poll}"})
        if request.command == "PUT":
            self.polls = ["CANCELLING"]
            job["currentState"] = "JOB_STATE_CANCELLED"
        elif "currentState" not in job:
            succeeded = self._run(self._requests[job["id"]])
            job["currentState"] = "JOB_STATE_DONE" if succeeded else "JOB_STATE_FAILED"
        return _json(job)


def _json(content, status=200):
    return Answer(status, json.dumps(content).encode(), {"Content-Type": "application/json"})
