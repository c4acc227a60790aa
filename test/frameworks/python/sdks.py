"""Templates and the code interpreter with the PyPI SDKs, whose models fail on any missing field."""

import pathlib
import sys
import tempfile
import time
import unittest

from e2b import BuildException, Template, TimeoutException, Volume, wait_for_url
from e2b_code_interpreter import Sandbox

IMAGE = "localhost/python:3"


class Templates(unittest.TestCase):
    def output_in(self, template, command):
        with Sandbox.create(template) as sandbox:
            return sandbox.commands.run(command).stdout

    def test_build_with_a_server(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        pathlib.Path(folder, "index.html").write_text("hello")
        template = (
            Template(file_context_path=folder)
            .from_image(IMAGE)
            .set_workdir("/srv")
            .copy("index.html", ".")
            .set_start_cmd("python -m http.server -b 127.0.0.1 8000", wait_for_url("http://127.0.0.1:8000"))
        )
        Template.build(template, "py-site")
        lines = []
        Template.build(template, "py-site", on_build_logs=lambda entry: lines.append(entry.message))
        self.assertIn("CACHED [2] COPY index.html .", lines)
        Template.build(Template().from_template("py-site").set_envs({"A": "b"}), "py-child")
        self.assertEqual(self.output_in("py-child", "curl -s 127.0.0.1:8000; echo $A"), "hellob\n")

    def test_tags_list_and_delete(self):
        self.assertFalse(Template.exists("py-tags"))
        build = Template.build_in_background(Template().from_image(IMAGE), "py-tags:v1")
        deadline = time.monotonic() + 120
        while Template.get_build_status(build).status.value == "building" and time.monotonic() < deadline:
            time.sleep(0.1)
        Template.assign_tags("py-tags:v1", ["default", "old"])
        Template.remove_tags("py-tags", "old")
        self.assertEqual(sorted(it.tag for it in Template.get_tags("py-tags")), ["default", "v1"])
        self.assertTrue(Template.exists("py-tags"))
        self.assertIn(build.template_id, [it.template_id for it in Template.list().next_items()])
        self.assertEqual(Template.get_info(build.template_id).template_id, build.template_id)
        self.assertEqual([it.build_id for it in Template.list_builds(build.template_id).next_items()], [build.build_id])
        self.assertEqual([Template.delete("py-tags"), Template.delete("py-tags")], [True, False])

    def test_a_failing_step(self):
        with self.assertRaisesRegex(BuildException, r"Step 1 failed.*\s+broken"):
            Template.build(Template().from_image(IMAGE).run_cmd("echo broken; false"), "py-failing")


class Options(unittest.TestCase):
    def test_volumes(self):
        volume = Volume.create("py-data")
        self.assertIn(volume.volume_id, [it.volume_id for it in Volume.list()])
        volume.make_dir("/a")
        volume.write_file("/a/note", "text")
        self.assertEqual([it.path for it in Volume.connect(volume.volume_id).list("/a")], ["/a/note"])
        with Sandbox.create(volume_mounts={"/mnt/data": volume}) as sandbox:
            sandbox.commands.run("cp /mnt/data/a/note /mnt/data/copy")
        self.assertEqual(volume.read_file("/copy"), "text")
        self.assertTrue(Volume.destroy(volume.volume_id))

    def test_sizes(self):
        Template.build(Template().from_image(IMAGE), "py-large", memory_mb=1536)
        with Sandbox.create("py-large") as sandbox:
            self.assertEqual(sandbox.get_info().memory_mb, 1536)

    def test_ports(self):
        network = {"mask_request_host": "localhost:${PORT}", "https_ports": [8443]}
        with Sandbox.create(network=network) as sandbox:
            self.assertEqual(sandbox.get_info().network | network, sandbox.get_info().network)


class Interpreter(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.sandbox = cls.enterClassContext(Sandbox.create(envs={"GREETING": "hi"}))

    def test_state_streams_errors_and_interrupts(self):
        run, lines = self.sandbox.run_code, []
        run("import os; x = os.environ['GREETING']; print(x)", on_stdout=lambda it: lines.append(it.line))
        self.assertEqual("".join(lines), "hi\n")
        self.assertEqual(run("raise KeyError(x)").error.name, "KeyError")
        with self.assertRaises(TimeoutException):
            run("while True: pass", timeout=1)
        self.assertEqual(run("x").text, "hi")

    def test_rich_results(self):
        run = self.sandbox.run_code
        self.assertEqual(run("import pandas; pandas.DataFrame({'a': [1]})").results[0].data, {"a": [1]})
        [plot] = run("import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()").results
        self.assertEqual((plot.chart.type, plot.png[:5]), ("line", "iVBOR"))

    def test_contexts(self):
        sandbox = self.sandbox
        context = sandbox.create_code_context()
        sandbox.run_code("own = 1", context=context)
        sandbox.restart_code_context(context)
        self.assertEqual(sandbox.run_code("own", context=context).error.name, "NameError")
        sandbox.remove_code_context(context)
        self.assertNotIn(context.id, [it.id for it in sandbox.list_code_contexts()])

    def test_bash(self):
        self.assertEqual("".join(self.sandbox.run_code("echo $GREETING", language="bash").logs.stdout).strip(), "hi")

    def test_info_metrics_and_network_rules(self):
        self.sandbox.update_network({"deny_out": ["198.51.100.0/24"]})
        self.assertEqual(self.sandbox.get_info().network["deny_out"], ["198.51.100.0/24"])
        self.assertGreater(self.sandbox.get_metrics()[-1].mem_used, 0)


result = unittest.main(exit=False).result
print(result.testsRun, "ran")
sys.exit(not result.wasSuccessful())
