"""A command on a pseudo-terminal, with a keyboard and a screen."""

import fcntl
import os
import struct
import subprocess
import termios
import threading

from harness import FLASHMOON

PATIENCE_SECONDS = 120


class Terminal:
    def __init__(self, test, *arguments, variables=None, **streams):
        self.test = test
        self.outside, self.inside = os.openpty()
        fcntl.ioctl(self.inside, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        self.first_modes = self.modes()
        self.process = subprocess.Popen(
            [FLASHMOON, *map(str, arguments)],
            **{"stdin": self.inside, "stdout": self.inside, "stderr": self.inside, **streams},
            env=os.environ
            | {"TERM": "xterm", "XDG_STATE_HOME": str(test.folder)}
            | (variables or {}),
            start_new_session=True,
            # As its controlling terminal, it turns Ctrl-C into a signal.
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        )
        self.unread = b""
        self.changed = threading.Condition()
        self.watcher = threading.Thread(target=self.watch)
        self.watcher.start()
        test.addCleanup(self.close)

    def watch(self):
        """Reads all the time, since a program whose screen is full takes no keys."""
        try:
            while shown := os.read(self.outside, 1 << 16):
                with self.changed:
                    self.unread += shown
                    self.changed.notify()
        except OSError:  # Linux's way to say that the other end is closed.
            pass

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self.inside)
        self.watcher.join()
        os.close(self.outside)

    def modes(self):
        return termios.tcgetattr(self.outside)

    def type(self, keys):
        rest = keys.encode()
        while rest:
            rest = rest[os.write(self.outside, rest) :]

    def read_until(self, wanted):
        """What was shown since the last call, up to the end of `wanted`."""
        end = wanted.encode()
        with self.changed:
            came = self.changed.wait_for(lambda: end in self.unread, PATIENCE_SECONDS)
            self.test.assertTrue(came, f"{wanted!r} never came after {self.unread[-500:]!r}")
            shown, _, self.unread = self.unread.partition(end)
        return shown.decode(errors="replace") + wanted
