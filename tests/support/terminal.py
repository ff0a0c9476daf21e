"""A real pseudo-terminal, with a command as its foreground job."""

import fcntl
import os
import select
import struct
import termios
import time


class Terminal:
    def __init__(self, project, *command, size=(30, 100), **options):
        self._screen, line = os.openpty()
        self.resize(*size)
        self.text = ""
        self.process = project.start(
            *command,
            **{"stdin": line, "stdout": line, "stderr": line, **options},
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        os.close(line)

    def resize(self, rows, columns):
        fcntl.ioctl(self._screen, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def type(self, keys):
        os.write(self._screen, keys.encode())

    def expect(self, text):
        deadline = time.monotonic() + 60
        while text not in self.text:
            assert time.monotonic() < deadline, self.text
            assert self._read(), self.text

    def finish(self):
        while self._read():
            pass
        os.close(self._screen)
        return self.process.wait()

    def _read(self):
        try:
            if select.select([self._screen], [], [], 0.1)[0]:
                chunk = os.read(self._screen, 65536)
                self.text += chunk.decode(errors="replace")
                return bool(chunk)
        except OSError:
            return False
        return True
