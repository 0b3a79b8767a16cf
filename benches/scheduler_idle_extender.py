"""The cheapest extender there can be: it passes every node, scores none and parses nothing."""

import sys
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self) -> None:
        call = self.rfile.read(int(self.headers["Content-Length"]))
        names = call[call.rindex(b'"NodeNames":') :]
        reply = b"{" + names if self.path.endswith("/filter") else b"[]"
        self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (len(reply), reply))


ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
