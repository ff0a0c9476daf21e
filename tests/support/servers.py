"""A mock object store on loopback."""

import contextlib
import http.server
import threading


@contextlib.contextmanager
def object_store(objects):
    """Serves and changes the dictionary, and gives its port."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_PUT(self):
            objects[self.path] = self.rfile.read(int(self.headers["Content-Length"]))
            self.do_GET()

        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(objects[self.path])

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}).start()
        try:
            yield server.server_port
        finally:
            server.shutdown()
