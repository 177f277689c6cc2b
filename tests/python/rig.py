"""Two real daemons on loopback, shared by the tests of one module. xportd and xportctl come from PATH."""

import errno
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import unittest
from contextlib import contextmanager

import xport

PATIENCE = 60
BIG = 1 << 20
UNBOUND = "local:7200"
NEAR, FAR = "127.0.0.1", "127.0.0.2"


def socket_of(node):
    return f"{os.environ['XPORT_TEST_FOLDER']}/{node}.sock"


def stop(daemon):
    daemon.send_signal(signal.SIGUSR1)
    daemon.wait(PATIENCE)


def setUpModule():
    folder = os.environ["XPORT_TEST_FOLDER"] = tempfile.mkdtemp()
    os.environ["XPORT_SOCKET"] = socket_of(NEAR)
    unittest.addModuleCleanup(shutil.rmtree, folder)
    subprocess.run(["xportctl", "keygen", f"{folder}/key"], check=True, capture_output=True)
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind((NEAR, 0))
        port = probe.getsockname()[1]
    for node in NEAR, FAR:
        settings = [f"net.listen={node}", f"net.port={port}", f"net.key_file={folder}/key",
                    "daemon.log_level=error", "daemon.drain_timeout=0s"]
        daemon = subprocess.Popen(["xportd", "-c", "/dev/null", *(f"-o{each}" for each in settings)],
                                  env={**os.environ, "XPORT_SOCKET": socket_of(node)})
        unittest.addModuleCleanup(stop, daemon)
        eventually(lambda: answers(node))


def answers(node):
    try:
        xport.Endpoint(socket_path=socket_of(node)).close()
    except FileNotFoundError:
        return False
    return True


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.002)


def is_asleep(task):
    """Whether a process or thread is blocked in the kernel."""
    with open(f"/proc/{task}/stat") as stat:
        return stat.read().rpartition(")")[2].split()[0] == "S"


class Helpers:
    def endpoint(self, *args, node=NEAR, kind=xport.Endpoint, **options):
        ep = kind(*args, socket_path=socket_of(node), **options)
        self.addCleanup(ep.close)
        return ep

    def narrow_endpoint(self, **options):
        """Two BIG messages to UNBOUND fill its flow, until that port is bound."""
        return self.endpoint(flow_bytes=65536, connect_timeout=PATIENCE, **options)

    def receiver_of_unbound(self, **options):
        return self.endpoint(xport.Address(UNBOUND).port, **options)

    def python(self, *arguments, node=NEAR):
        child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
                                 text=True, env={**os.environ, "XPORT_SOCKET": socket_of(node)})
        self.addCleanup(child.__exit__, None, None, None)
        self.addCleanup(child.kill)
        return child

    @contextmanager
    def assertFails(self, name):
        with self.assertRaises(OSError) as caught:
            yield caught
        self.assertEqual(errno.errorcode[caught.exception.errno], name)


class TestCase(Helpers, unittest.TestCase):
    def setUp(self):
        self.a, self.b = self.endpoint(), self.endpoint()
        self.to_b = f"local:{self.b.address.port}"
