"""Control characters and lone surrogates in a state, a file's name and an exception's message."""

import csv
import json
import os
import re
from pathlib import Path
from xml.etree import ElementTree

from hal.log import Log

TEXT = "é\x00\x1b[2J\ud800\uffff<b>$\\x{$"
ESCAPED = r"é\x00\x1b[2J\ud800\uffff<b>$\x{$"
CONTROLLER = f"""
class Noisy:
    def __init__(self, setup):
        self.state = {TEXT!a}

    def step(self, frame):
        if frame.time > 0.5:
            raise ValueError(self.state)
        return 1, 1
"""
SCENARIO_NAME = os.fsdecode(b"a\x07\xff$^$.yaml")


def assert_printable(text):
    assert not re.search("[\x00-\x08\x0b-\x1f\ud800-\udfff]", text)


def test_run_outputs_escape_text(run_sim, write_file):
    write_file("noisy.py", CONTROLLER)
    write_file(SCENARIO_NAME, "controller: noisy.py:Noisy")
    options = "--trace a.csv --plot a.svg --log a.mcap --report a.html --junit a.xml"
    completed = run_sim("run", SCENARIO_NAME, *options.split())
    assert completed.status == 1
    assert f"ValueError: {ESCAPED}" in completed.stdout
    assert {row["state"] for row in csv.DictReader(Path("a.csv").read_text().splitlines())} == {ESCAPED}
    assert {tick.state for tick, _, _ in Log("a.mcap")} == {TEXT}
    assert ESCAPED in ElementTree.parse("a.xml").find(".//failure").text
    ElementTree.parse("a.svg")
    assert ESCAPED.replace("<b>", "&lt;b&gt;") in Path("a.html").read_text()
    assert run_sim("report", "a.mcap", "--out", "b.html").status == 0
    replayed = run_sim("replay", "a.mcap", "--controller", "noisy.py:Noisy")
    assert ESCAPED in replayed.stdout
    for text in (
        completed.stdout,
        completed.stderr,
        replayed.stdout,
        Path("a.html").read_text(),
        Path("b.html").read_text(),
    ):
        assert_printable(text)
    assert run_sim("run", SCENARIO_NAME, "--json", "--plot", "a.pdf").runs[0]["states"] == [TEXT]


def test_campaign_outputs_escape_text(run_sim, write_file):
    write_file("noisy.py", CONTROLLER)
    write_file(SCENARIO_NAME, "controller: noisy.py:Noisy\nvary: {car.heading: [0, 10]}")
    sweep_result = run_sim("sweep", SCENARIO_NAME, "--grid", "--jobs", 1, "--out", "out")
    assert sweep_result.status == 1
    assert json.loads(Path("out/results.jsonl").read_text().splitlines()[0])["states"] == [TEXT]
    assert ESCAPED in Path("out/results.csv").read_text()
    falsify_result = run_sim(
        "falsify", SCENARIO_NAME, "--jobs", 1, "--shrink-seconds", 0, "--out", "found.yaml"
    )
    assert (falsify_result.status, run_sim("run", "found.yaml").status) == (1, 1)
    for text in (
        sweep_result.stdout,
        falsify_result.stdout,
        *(Path("out", name).read_text() for name in ("report.html", "results.csv")),
    ):
        assert_printable(text)
