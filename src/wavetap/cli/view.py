import argparse
import socket
import threading
from functools import partial

from wavetap.cli.options import read_selected
from wavetap.cli.report_options import add_report_options, report_options
from wavetap.cli.trace_notices import tell_about_trace
from wavetap.options.command_line import add
from wavetap.options.forms import number
from wavetap.options.option import Option
from wavetap.terminal.messages import tell


def configure(parser: argparse.ArgumentParser) -> None:
    add_report_options(parser)
    text = "the port on 127.0.0.1 (default: any free one)"
    add(parser, Option("--port", text, number("PORT", most=65535), default=0))


def run(arguments: argparse.Namespace) -> int:
    from wavetap.report.server import Server
    from wavetap.report.viewer import Viewer

    with Server(arguments.port) as server:  # First, so that a taken port is told at once.
        server.viewer = Viewer(partial(read_selected, arguments), report_options(arguments))
        tunnel = f"ssh -L {server.port}:127.0.0.1:{server.port} {socket.gethostname()}"
        tell(f"serving until Ctrl-C; from another machine, first run: {tunnel}")
        serving = threading.Thread(target=server.serve_forever, daemon=True)
        serving.start()
        print(server.url, flush=True)
        server.viewer.complete()
        tell_about_trace(server.viewer.store)
        serving.join()
    return 0
