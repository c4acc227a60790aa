"""Runs the cells of one context. The agent starts it with the language as its argument.

Cells come as lines of JSON on descriptor 0, and events leave on descriptor 3. Standard output and
error stay ordinary pipes, so what a subprocess or a C library prints is caught too. It must run on
any Python 3, so it needs only the standard library.
"""

import sys

# A user's own json.py or code.py must not stand in for what the kernel imports.
sys.path[:] = [folder for folder in sys.path if folder]

import ast
import base64
import json
import linecache
import os
import signal
import traceback

FIELDS = {
    "text/plain": "text",
    "text/html": "html",
    "text/markdown": "markdown",
    "text/latex": "latex",
    "image/svg+xml": "svg",
    "image/png": "png",
    "image/jpeg": "jpeg",
    "application/pdf": "pdf",
    "application/json": "json",
    "application/javascript": "javascript",
    "e2b/data": "data",
    "e2b/chart": "chart",
}
INSTALL_HINTS = {
    "bash": "pip install bash_kernel && python -m bash_kernel.install",
    "javascript": "pip install jupyter_client && deno jupyter --install",
    "typescript": "pip install jupyter_client && deno jupyter --install",
    "r": "pip install jupyter_client, and IRkernel::installspec() in R",
    "java": "pip install jupyter_client, and the IJava kernel",
}

cells = os.fdopen(os.dup(0), "rb")
events = os.fdopen(os.dup(3), "wb")
os.close(3)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
own_pid = os.getpid()


def plain(value):
    """As JSON can hold it. NaN and infinity become null."""
    text = json.dumps(value, default=lambda it: it.tolist() if hasattr(it, "tolist") else str(it))
    return json.loads(text, parse_constant=lambda _: None)


def emit(kind, **fields):
    if os.getpid() != own_pid:
        return
    for stream in (sys.__stdout__, sys.__stderr__):
        if not stream.closed:
            stream.flush()
    line = json.dumps(dict(fields, type=kind)).encode() + b"\n"
    # An interrupt must not cut a line in two.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        events.write(line)
        events.flush()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def emit_result(bundle, is_main):
    result = {}
    for mime, value in bundle.items():
        value = base64.b64encode(value).decode() if isinstance(value, bytes) else value
        if mime in FIELDS:
            result[FIELDS[mime]] = value
        else:
            result.setdefault("extra", {})[mime] = value
    text = result.get("text", "")
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"":
        result["text"] = text[1:-1]
    emit("result", is_main_result=is_main, **plain(result))


def emit_error(error, lines):
    emit("error", name=type(error).__name__, value=str(error), traceback="\n".join(lines))


def structured(value):
    """The forms that E2B's SDKs know besides Jupyter's."""
    pandas, figure = sys.modules.get("pandas"), sys.modules.get("matplotlib.figure")
    try:
        if isinstance(value, (list, dict)):
            return {"application/json": plain(value)}
        if pandas and isinstance(value, pandas.DataFrame):
            return {"e2b/data": {str(k): v for k, v in value.to_dict(orient="list").items()}}
        if figure and isinstance(value, figure.Figure):
            from e2b_charts import chart_figure_to_dict

            chart = chart_figure_to_dict(value)
            return {"e2b/chart": chart} if chart else {}
    except Exception:
        # The other forms are still of use.
        pass
    return {}


def plain_python():
    main = sys.modules["__main__"] = type(sys)("__main__")

    def run(code, count):
        name = "<cell %d>" % count
        linecache.cache[name] = (len(code), None, code.splitlines(True), name)
        try:
            tree = ast.parse(code, name)
            last = tree.body.pop() if tree.body and isinstance(tree.body[-1], ast.Expr) else None
            exec(compile(tree, name, "exec"), vars(main))
            value = last and eval(compile(ast.Expression(last.value), name, "eval"), vars(main))
            if value is not None:
                emit_result(dict(structured(value), **{"text/plain": repr(value)}), True)
        except BaseException as error:
            lines = traceback.format_exception(type(error), error, error.__traceback__.tb_next)
            emit_error(error, "".join(lines).splitlines())

    return run


def ipython():
    from IPython.core.displayhook import DisplayHook
    from IPython.core.displaypub import DisplayPublisher
    from IPython.core.interactiveshell import InteractiveShell
    from traitlets.config import Config

    class Hook(DisplayHook):
        def write_output_prompt(self):
            pass

        def write_format_data(self, format_dict, md_dict=None):
            emit_result(format_dict, True)

    class Publisher(DisplayPublisher):
        def publish(self, data, *args, **options):
            emit_result(data, False)

        def clear_output(self, wait=False):
            pass

    class Shell(InteractiveShell):
        system = InteractiveShell.system_raw

        def enable_gui(self, gui=None):
            pass

        def _showtraceback(self, etype, evalue, stb):
            emit_error(evalue, stb)

        def show_usage_error(self, error):
            emit_error(error, [str(error)])

    os.environ.setdefault("MPLBACKEND", "module://matplotlib_inline.backend_inline")
    # History is a database in the user's home, which a snapshot would then hold.
    config = Config(HistoryManager={"enabled": False}, InteractiveShell={"colors": "nocolor"})
    shell = Shell.instance(
        config=config, displayhook_class=Hook, display_pub_class=Publisher, separate_in=""
    )
    usual_format = shell.display_formatter.format

    def format_all(value, *args, **options):
        bundle, metadata = usual_format(value, *args, **options)
        return dict(structured(value), **bundle) if bundle else bundle, metadata

    shell.display_formatter.format = format_all
    return lambda code, count: shell.run_cell(code, store_history=True)


def jupyter(language):
    import tempfile

    from jupyter_client.kernelspec import KernelSpecManager
    from jupyter_client.manager import KernelManager

    specs = KernelSpecManager().get_all_specs()
    names = {it["spec"].get("language", "").lower(): name for name, it in specs.items()}
    name = names.get(language) or (language == "javascript" and names.get("typescript"))
    if not name:
        raise ImportError(language)
    connection = os.path.join(tempfile.mkdtemp(), "kernel.json")
    manager = KernelManager(kernel_name=name, connection_file=connection)
    manager.start_kernel()
    client = manager.client()
    client.start_channels()
    client.wait_for_ready()

    def relay(kind, content):
        if kind == "stream":
            emit(content["name"], text=content["text"])
        elif kind in ("execute_result", "display_data"):
            emit_result(content["data"], kind == "execute_result")
        elif kind == "error":
            lines = "\n".join(content["traceback"])
            emit("error", name=content["ename"], value=content["evalue"], traceback=lines)

    def run(code, count):
        from queue import Empty

        signal.signal(signal.SIGINT, lambda *_: manager.interrupt_kernel())
        request = client.execute(code, allow_stdin=False, stop_on_error=False)
        while True:
            try:
                message = client.get_iopub_msg(timeout=1)
            except Empty:
                if not manager.is_alive():
                    os._exit(1)
                continue
            if message["parent_header"].get("msg_id") != request:
                continue
            if message["content"].get("execution_state") == "idle":
                return client.get_shell_msg()
            relay(message["msg_type"], message["content"])

    return run, manager


def ignore(*_):
    """Unlike SIG_IGN, a handler is not handed down to subprocesses."""


def serve(run):
    for count, line in enumerate(cells, 1):
        cell = json.loads(line.decode())
        before = {name: os.environ.get(name) for name in cell["variables"]}
        os.environ.update(cell["variables"])
        try:
            signal.signal(signal.SIGINT, signal.default_int_handler)
            emit("interruptible")
            run(cell["code"], count)
            signal.signal(signal.SIGINT, ignore)
        except KeyboardInterrupt:
            signal.signal(signal.SIGINT, ignore)
        if os.getpid() != own_pid:
            os._exit(0)
        for name, value in before.items():
            os.environ.pop(name, None)
            os.environ.update({} if value is None else {name: value})
        emit("end_of_execution")


def start(language):
    signal.signal(signal.SIGINT, ignore)
    for name, fd in (("stdout", 1), ("stderr", 2)):
        stream = open(fd, "w", 1, "utf-8", "backslashreplace", closefd=False)
        setattr(sys, name, stream)
        setattr(sys, "__%s__" % name, stream)
    sys.argv = [""]
    manager = None
    try:
        run, manager = (ipython(), None) if language == "python" else jupyter(language)
    except ImportError:
        if language != "python":
            hint = INSTALL_HINTS.get(language, "pip install jupyter_client, and such a kernel")
            return emit("refused", text="no Jupyter kernel for %s is installed: %s" % (language, hint))
        run = plain_python()
    sys.path.insert(0, "")
    emit("started", child=manager and manager.provisioner.pid)
    serve(run)


# Replacing __main__ would otherwise clear these globals.
own_module = sys.modules["__main__"]
start(sys.argv[1])
