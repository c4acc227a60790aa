"""What a user of the unmodified PyPI SDK can do inside a sandbox.

The template's image needs busybox, bash, and the users root and `user`.
"""

import asyncio
import io
import os
import sys
import time
import unittest
from urllib.parse import urlsplit

import httpx
from e2b import (
    AsyncSandbox,
    CommandExitException,
    FileNotFoundException,
    FileType,
    PtySize,
    Sandbox,
    SandboxQuery,
    TimeoutException,
)

for variable in ("E2B_API_URL", "E2B_SANDBOX_URL"):
    if not os.environ.get(variable):
        sys.exit(f"{variable} is not set: without it the SDK calls the hosted service")

TEMPLATE = os.environ["E2B_TEMPLATE"]


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError("the condition never held")
        time.sleep(0.025)


class SdkTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.sandbox = Sandbox.create(TEMPLATE, envs={"FROM_CREATE": "a"})
        cls.addClassCleanup(cls.sandbox.kill)
        cls.commands, cls.files = cls.sandbox.commands, cls.sandbox.files

    def pids(self):
        return [process.pid for process in self.commands.list()]

    def test_info_and_list(self):
        tagged = Sandbox.create(TEMPLATE, metadata={"suite": f"py {os.getpid()}"})
        self.addCleanup(tagged.kill)
        info = tagged.get_info()
        self.assertEqual((info.sandbox_id, info.state), (tagged.sandbox_id, "running"))
        found = Sandbox.list(SandboxQuery(metadata=info.metadata)).next_items()
        self.assertEqual([it.sandbox_id for it in found], [tagged.sandbox_id])

    def test_command(self):
        self.assertTrue(self.sandbox.is_running())
        result = self.commands.run("echo $FROM_CREATE $B é; echo oops >&2", envs={"B": "b"})
        self.assertEqual((result.stdout, result.stderr), ("a b é\n", "oops\n"))

    def test_failed_command(self):
        with self.assertRaises(CommandExitException) as caught:
            self.commands.run("exit 7")
        self.assertEqual(caught.exception.exit_code, 7)

    def test_long_output(self):
        self.assertEqual(len(self.commands.run("seq 300000").stdout.split()), 300000)

    def test_users(self):
        self.assertEqual(self.commands.run("id -un").stdout, "user\n")
        as_root = self.commands.run("id -un; pwd", user="root", cwd="/tmp")
        self.assertEqual(as_root.stdout, "root\n/tmp\n")

    def test_reconnect_and_stdin(self):
        first = self.commands.run("cat", background=True, stdin=True, timeout=0)
        first.disconnect()
        second = self.commands.connect(first.pid)
        self.commands.send_stdin(first.pid, "fed")
        self.commands.close_stdin(first.pid)
        self.assertEqual(second.wait().stdout, "fed")

    def test_list_and_kill(self):
        handle = self.commands.run("sleep 300", background=True)
        self.assertIn(handle.pid, self.pids())
        self.assertTrue(handle.kill())
        self.assertRaises(CommandExitException, handle.wait)
        self.assertFalse(self.commands.kill(handle.pid))

    def test_timeout(self):
        handle = self.commands.run("sleep 300", background=True, timeout=2)
        self.assertRaises(TimeoutException, handle.wait)
        until(lambda: handle.pid not in self.pids())

    def test_terminal(self):
        terminal = self.sandbox.pty.create(PtySize(rows=24, cols=80))
        # Resized while a command runs: at its prompt, bash can write back the size that it had read.
        self.sandbox.pty.send_stdin(terminal.pid, b": > /tmp/py-pty; read; stty size; exit\n")
        until(lambda: self.files.exists("/tmp/py-pty"))
        self.sandbox.pty.resize(terminal.pid, PtySize(rows=50, cols=132))
        self.sandbox.pty.send_stdin(terminal.pid, b"\n")
        screen = bytearray()
        terminal.wait(on_pty=screen.extend)
        self.assertIn(b"50 132", screen)

    def test_write_and_read(self):
        data = os.urandom(3_000_000)
        for index, options in enumerate(({}, {"use_octet_stream": True}, {"gzip": True})):
            with self.subTest(options):
                self.files.write(f"forms/{index}", data, **options)
                self.assertTrue(self.files.read(f"forms/{index}", format="bytes") == data)
        self.files.write("forms/streamed", io.BytesIO(data))
        self.assertTrue(b"".join(self.files.read("forms/streamed", format="stream")) == data)
        self.assertRaises(FileNotFoundException, self.files.read, "forms/missing")

    def test_tree(self):
        self.assertTrue(self.files.make_dir("/tmp/py"))
        self.assertFalse(self.files.make_dir("/tmp/py"))
        self.files.write_files([{"path": f"/tmp/py/a/{name}", "data": name} for name in "xü"])
        self.assertEqual([e.name for e in self.files.list("/tmp/py", depth=2)], ["a", "x", "ü"])
        moved = self.files.rename("/tmp/py/a/x", "/tmp/py/y")
        self.assertEqual((moved.type, moved.size, moved.owner), (FileType.FILE, 1, "user"))
        self.files.remove("/tmp/py")
        self.assertFalse(self.files.exists("/tmp/py"))

    def test_metadata(self):
        self.files.write("tagged", "x", metadata={"origin": "test"})
        self.assertEqual(self.files.get_info("tagged").metadata, {"origin": "test"})

    def test_watch(self):
        self.files.make_dir("/tmp/py-watched/d")
        watch = self.files.watch_dir("/tmp/py-watched", recursive=True)
        self.files.write("/tmp/py-watched/d/f", "x")
        until(lambda: ("d/f", "write") in [(e.name, e.type.value) for e in watch.get_new_events()])
        watch.stop()

    def test_signed_urls(self):
        # Only the host says which sandbox a signed URL is for, so it is sent as DNS would have it.
        def send(method, signed, **options):
            url = f"{os.environ['E2B_SANDBOX_URL']}/files?{urlsplit(signed).query}"
            headers = {"Host": self.sandbox.get_host(49983)}
            return httpx.request(method, url, headers=headers, trust_env=False, **options)

        upload = self.sandbox.upload_url("/tmp/py-signed")
        self.assertEqual(send("POST", upload, files={"file": b"signed"}).status_code, 200)
        download = self.sandbox.download_url("/tmp/py-signed", use_signature_expiration=600)
        self.assertEqual(send("GET", download).text, "signed")
        self.assertEqual(send("GET", upload).status_code, 401)

    def test_metrics(self):
        latest = self.sandbox.get_metrics()[-1]
        self.assertGreater(latest.mem_total, latest.mem_used)

    def test_async_client(self):
        async def use():
            sandbox = await AsyncSandbox.connect(self.sandbox.sandbox_id)
            await sandbox.files.make_dir("/tmp/py-async")
            events = asyncio.Queue()
            watch = await sandbox.files.watch_dir("/tmp/py-async", on_event=events.put_nowait)
            await sandbox.files.write("/tmp/py-async/f", "async")
            self.assertEqual((await asyncio.wait_for(events.get(), 30)).name, "f")
            await watch.stop()
            runs = [sandbox.commands.run(f"cat /tmp/py-async/f; echo {n}") for n in range(5)]
            outputs = [result.stdout for result in await asyncio.gather(*runs)]
            self.assertEqual(outputs, [f"async{n}\n" for n in range(5)])

        asyncio.run(use())


if __name__ == "__main__":
    unittest.main()
