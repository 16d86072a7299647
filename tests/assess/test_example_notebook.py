"""The example notebook, cell by cell, in IPython."""

import json
from pathlib import Path

from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

NOTEBOOK = Path(__file__).parents[2] / "examples" / "frame_to_verdict.ipynb"


def test_it_goes_from_a_frame_to_a_verdict(tmp_path, monkeypatch):
    monkeypatch.setattr("plotly.io.show", lambda *_, **__: None)  # or it would open a browser
    settings = Config(HistoryManager={"enabled": False})
    shell = InteractiveShell.instance(config=settings, ipython_dir=str(tmp_path), user_ns={})
    try:
        with capture_output() as shown:
            for cell in json.loads(NOTEBOOK.read_text(encoding="utf-8"))["cells"]:
                if cell["cell_type"] == "code":
                    shell.run_cell("".join(cell["source"])).raise_error()
    finally:
        InteractiveShell.clear_instance()
    names = shell.user_ns
    assert (names["found"].best, names["found"].verdict, names["luck"].verdict) == ("1", "passed", "failed")
    assert names["judged"].verdict == "certified", names["judged"].reason
    pages = "".join(each.data.get("text/html", "") for each in shown.outputs)
    assert all(kind in pages for kind in ("Forven assessment", "Returns by month", "Forven gauntlet"))
    assert "Traceback" not in shown.stdout
