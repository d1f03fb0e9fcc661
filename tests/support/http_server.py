"""A local HTTP server that answers as a test tells it to."""

import json
import threading
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def serve_http(rig, answer, tls=None):
    """`answer` takes the request, and gives a status, headers and bytes, or what to send as JSON."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, headers, content = answer(self)
            self.send_response(status)
            for header in headers.items():
                self.send_header(*header)
            self.end_headers()
            with suppress(OSError):  # a client may have had enough
                self.wfile.write(content if isinstance(content, bytes) else json.dumps(content, indent=1).encode())

        def log_message(self, *_):
            pass

    server = rig.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
    if tls:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    rig.callback(server.shutdown)
    return f"127.0.0.1:{server.server_port}"
