"""Types cells into a real kernel, as a person does. It takes them as JSON on its standard input.

Its arguments are a folder for sockets, and any launcher of the kernel.
A cell that prints INTERRUPT is interrupted. It prints each error as a line.
"""

import json
import shutil
import sys

from jupyter_client.manager import KernelManager


def main():
    manager = KernelManager(transport="ipc", ip=f"{sys.argv[1]}/kernel")
    python = [*sys.argv[2:], shutil.which("python")]
    manager.kernel_spec.argv = [*python, "-m", "ipykernel_launcher", "-f", "{connection_file}"]
    manager.start_kernel()
    client = manager.client()
    client.start_channels()
    client.wait_for_ready(timeout=120)

    def on_output(message):
        content = message["content"]
        if "INTERRUPT" in content.get("text", ""):
            manager.interrupt_kernel()
        elif message["msg_type"] == "error":
            print(f"{content['ename']}: {content['evalue']}")

    for cell in json.load(sys.stdin):
        client.execute_interactive(cell, output_hook=on_output, stop_on_error=False, timeout=200)
    client.stop_channels()
    manager.shutdown_wait_time = 60
    manager.shutdown_kernel()


if __name__ == "__main__":
    main()
