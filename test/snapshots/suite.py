"""Pausing, snapshots and forks with the PyPI SDK. The pool `frozen` keeps its Pods, and `stored` does not."""

import json
import os
import time
import unittest
import urllib.request

from e2b import Sandbox, SandboxQuery


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.1)


def is_stored(sandbox):
    """The SDK does not show this field of the reply."""
    url = f"{os.environ['E2B_API_URL']}/sandboxes/{sandbox.sandbox_id}"
    request = urllib.request.Request(url, headers={"X-API-KEY": os.environ["E2B_API_KEY"]})
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as reply:
        return json.load(reply).get("pauseMode") == "filesystem"


class Snapshots(unittest.TestCase):
    def create(self, template, **options):
        sandbox = Sandbox.create(template, **options)
        self.addCleanup(sandbox.kill)
        return sandbox

    def test_pause_keeps_processes(self):
        sandbox = self.create("frozen", metadata={"sdk": "python"})
        pid = sandbox.commands.run("sleep 600", background=True).pid
        self.assertEqual([sandbox.pause(), sandbox.pause()], [True, False])
        [listed] = Sandbox.list(SandboxQuery(metadata={"sdk": "python"})).next_items()
        self.assertEqual(listed.state, "paused")
        sandbox.set_paused_retention(7200)
        self.assertEqual(sandbox.get_info().lifecycle["paused_retention"], 7200)
        sandbox.connect()
        self.assertEqual([it.pid for it in sandbox.commands.list()], [pid])

    def test_auto_pause_and_resume_from_storage(self):
        lifecycle = {"on_timeout": "pause", "auto_resume": True}
        sandbox = self.create("stored", envs={"A": "b"}, lifecycle=lifecycle)
        host = sandbox.commands.run("echo kept > /tmp/note; hostname").stdout
        sandbox.set_timeout(0)
        until(lambda: is_stored(sandbox))
        self.assertEqual(sandbox.commands.run("cat /tmp/note; echo $A").stdout, "kept\nb\n")
        self.assertNotEqual(sandbox.commands.run("hostname").stdout, host)

    def test_snapshot_and_fork(self):
        sandbox = self.create("stored")
        sandbox.files.write("/tmp/note", "kept")
        snapshot_id = sandbox.create_snapshot().snapshot_id
        self.assertEqual([it.snapshot_id for it in sandbox.list_snapshots().next_items()], [snapshot_id])
        [fork] = sandbox.fork()
        self.addCleanup(fork.kill)
        for copy in self.create(snapshot_id), fork:
            self.assertEqual(copy.files.read("/tmp/note"), "kept")
        self.assertEqual([Sandbox.delete_snapshot(snapshot_id) for _ in range(2)], [True, False])


unittest.main()
