import base64
from pathlib import Path

import pytest

CELL = """
import numpy as np, gpubench
{clock}
def double(x):
    spend(40)
    return 2 * x
def broken(x):
    return x.nothing()
gpubench.measure([double, double, broken], np.ones(1 << 10, np.float32))
"""
CLOCKS = {
    "cuda": "spend = int",
    "host": f"""
import importlib, sys
sys.path.append({str(Path(__file__).parents[1])!r})
from scripted import card, spend
importlib.import_module("gpubench.inline.measure")._card = lambda job: card()
""",
}


def test_a_real_kernel_shows_the_table_the_answer_and_a_plot(device, tmp_path):
    manager = pytest.importorskip("jupyter_client.manager")
    shown = []
    with manager.run_kernel(cwd=tmp_path) as client:
        cell = CELL.format(clock=CLOCKS[device])
        reply = client.execute_interactive(cell, output_hook=shown.append, timeout=300)
    assert reply["content"]["status"] == "ok", reply["content"]
    printed = "".join(it["content"]["text"] for it in shown if it["msg_type"] == "stream")
    assert "double_2" in printed
    assert "return x.nothing()" in printed
    (result,) = [it["content"]["data"] for it in shown if "data" in it["content"]]
    assert "double" in result["text/plain"], printed
    assert base64.b64decode(result["image/png"]).startswith(b"\x89PNG")
