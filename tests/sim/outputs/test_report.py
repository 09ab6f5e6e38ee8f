"""The report, rendered in headless Chromium and Firefox."""

import re
from io import BytesIO
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from hal import Car, Pilot, Ping, Setup, Signals
from hal.log import Header, Log, LogWriter
from models.control.thesis import Thesis
from sim.outputs import palette

FAULT_SCENARIO_YAML = """
world: {walls: [{from: [-1, 0.6], to: [1, 0.6]}]}
faults: [{sensor: front, kind: stuck, value: 3, start: 1, end: 2}]
"""
# Returns the centroid of a canvas's pixels of one colour, as fractions of its width and height.
FIND_COLOUR_SCRIPT = """(canvas, [r, g, b]) => {
  const {data, width, height} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
  let x = 0, y = 0, count = 0;
  for (let i = 0; i < data.length; i += 4) {
    if (data[i] == r && data[i + 1] == g && data[i + 2] == b && data[i + 3] == 255) {
      x += i / 4 % width; y += Math.floor(i / 4 / width); count++;
    }
  }
  return count ? [x / count / width, y / count / height] : null;
}"""


@pytest.fixture(scope="module", params=["chromium", "firefox-esr"])
def browser_page(request, require_program):
    browser_type, channel = ("chromium", None) if request.param == "chromium" else ("firefox", "moz-firefox")
    with sync_playwright() as playwright:
        browser = playwright[browser_type].launch(
            channel=channel, executable_path=require_program(request.param)
        )
        yield browser.new_page(offline=True)


@pytest.fixture
def open_report(browser_page):
    """Open a report. The test fails if the page logs an error or requests an external resource."""
    page, errors = browser_page, []
    listeners = {
        "pageerror": lambda error: errors.append(error),
        "console": lambda message: message.type == "error" and errors.append(message.text),
        "request": lambda request: (
            request.is_navigation_request() or request.url.startswith("data:") or errors.append(request.url)
        ),
    }
    for event, listener in listeners.items():
        page.on(event, listener)

    def open_report(name="a.html", fragment="", width=1280):
        page.goto("about:blank")
        page.set_viewport_size({"width": width, "height": 900})
        page.goto(Path(name).resolve().as_uri() + fragment)
        page.wait_for_selector("#player")
        return page

    yield open_report
    for event, listener in listeners.items():
        page.remove_listener(event, listener)
    assert not errors


def find_colour_centroid(page, canvas, colour):
    return page.locator(canvas).evaluate(FIND_COLOUR_SCRIPT, list(bytes.fromhex(colour[1:])))


def read_lane_labels(page, name):
    return (
        page.locator("#labels div")
        .filter(has=page.get_by_text(name, exact=True))
        .inner_text()
        .split("\n")[1:]
    )


def test_report_opens_at_first_failure_and_plays(run_sim, write_custom_scenario, open_report):
    (result,) = run_sim(
        "run",
        write_custom_scenario(extra_yaml=FAULT_SCENARIO_YAML),
        "--report",
        "a.html",
        "--log",
        "a.mcap",
        "--json",
    ).runs
    page, entries = open_report(), list(Log("a.mcap"))
    header, failed_check = (
        page.inner_text("header"),
        next(check for check in result["checks"] if not check["passed"]),
    )
    assert all(text in header for text in ("FAILED", "simulation", result["digest"], failed_check["message"]))
    assert float(page.inner_text("#clock").split()[0]) == pytest.approx(failed_check["time"] - 1, abs=0.03)
    page.click("header a.button")
    expect(page.locator("#clock")).to_contain_text(f"{failed_check['time']:.2f} s")
    assert find_colour_centroid(page, "#world", palette.CONTACT)

    page.fill("#time", "52")
    assert read_lane_labels(page, "front") == [f"3.00 m ({entries[52].truth.echo:.2f})", "trust 0.25"]
    assert (read_lane_labels(page, "state"), read_lane_labels(page, "left")) == (["cruise"], ["no echo (–)"])
    assert find_colour_centroid(page, "#charts", palette.FAULT)[0] == pytest.approx(0.53, abs=0.05)
    later_position = find_colour_centroid(page, "#world", palette.CAR)
    page.fill("#time", "0")
    assert find_colour_centroid(page, "#world", palette.CAR)[1] > later_position[1] + 0.05  # north is up

    page.keyboard.press("ArrowRight")
    assert page.input_value("#time") == "1"
    page.select_option("#speed", "64")
    page.click("#play")
    expect(page.locator("#clock")).to_have_text("2.97 s · tick 99", timeout=30_000)
    assert page.inner_text("#play") == "Play"


def expect_position(page, run_name, tick):
    expect(page.locator("article:visible h2")).to_have_text(run_name)
    expect(page.locator("#clock")).to_contain_text(re.compile(f"tick {tick}$"))


def test_report_url_restores_run_and_time(run_sim, write_custom_scenario, open_report):
    files = write_custom_scenario(name="a #1.yaml"), write_custom_scenario(name="b.yaml")
    run_sim("run", *files, "--report", "a.html")
    page = open_report()
    page.fill("#time", "40")
    page.wait_for_function("() => location.hash.endsWith('t=1.2')")
    fragment = page.evaluate("location.hash")
    page.click(".runs >> text=b.yaml")
    expect_position(page, "b.yaml", 0)
    page.evaluate("history.back()")
    expect_position(page, "a #1.yaml", 40)
    page.reload()
    expect_position(page, "a #1.yaml", 40)

    write_custom_scenario("failure: raise", name="b.yaml")  # moves it to the top of the table
    stdout = run_sim("run", *files, "--report", "a.html").stdout
    expect_position(open_report(fragment=fragment), "a #1.yaml", 40)
    (failure_fragment,) = re.findall(r"file://\S+/a.html(#\S+)", stdout)
    expect_position(open_report(fragment=failure_fragment), "b.yaml", 49)
    page.evaluate("location.hash = 'run=removed.yaml'")
    expect(page.locator("#unknown-run")).to_contain_text("no run “removed.yaml”")
    assert not page.is_visible("#player")


def test_report_keys_and_step_buttons_work_after_clicks(run_sim, write_custom_scenario, open_report):
    run_sim("run", write_custom_scenario(extra_yaml=FAULT_SCENARIO_YAML), "--report", "a.html")
    page = open_report(fragment="#run=run.yaml&t=0")
    for button, tick in (("next-event", 34), ("next-tick", 35), ("next-event", 67), ("previous-tick", 66)):
        page.click(f"#{button}")
        expect_position(page, "run.yaml", tick)
    page.select_option("#speed", "0.25")
    for selector in ("#previous-event", "#zoom-in", "summary >> text=Checks", "#speed"):
        page.fill("#time", "5")
        page.dispatch_event(selector, "pointerdown")
        page.focus(selector)
        page.keyboard.press("ArrowRight")
        expect_position(page, "run.yaml", 6)
        page.focus(selector)
        for label in ("Pause", "Play"):
            page.keyboard.press("Space")
            assert page.inner_text("#play") == label


def test_report_keeps_pan_and_wheel_zoom(run_sim, write_custom_scenario, open_report):
    run_sim("run", write_custom_scenario(), "--report", "a.html")
    page = open_report()
    x, y = find_colour_centroid(page, "#world", palette.CAR)
    box = page.locator("#world").bounding_box()
    centre = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    page.mouse.move(*centre)
    page.mouse.wheel(0, -200)
    page.wait_for_timeout(300)
    assert find_colour_centroid(page, "#world", palette.CAR)[1] > y + 0.05  # the car is below the centre
    page.mouse.down()
    page.mouse.move(centre[0] + 0.8 * box["width"], centre[1])
    page.mouse.up()
    page.fill("#time", "30")
    page.set_viewport_size({"width": 1200, "height": 900})
    page.select_option("#span", "10")
    assert find_colour_centroid(page, "#world", palette.CAR) is None
    page.click("#follow")
    assert find_colour_centroid(page, "#world", palette.CAR) == pytest.approx([0.5, 0.5], abs=0.02)
    page.click("#fit")
    page.fill("#time", "0")
    assert find_colour_centroid(page, "#world", palette.CAR) == pytest.approx([x, y], abs=0.03)


def test_sweep_report_plays_worst_runs_of_each_controller(run_sim, write_file, open_report):
    write_file(
        "s.yaml",
        "{duration: 2, goal: {distance: 3}, world: {posts: [{at: [0, 1]}]},"
        " vary: {world.posts.0.at.1: [1, 0.3]}}",
    )
    controllers = "--controller", "thesis", "--controller", "parked"
    run_sim("sweep", "s.yaml", "--runs", 12, "--jobs", 1, "--out", "out", *controllers)
    page = open_report("out/report.html", width=390)
    links = page.locator(".examples a").all_inner_texts()
    assert sorted(link.split()[1] for link in links) == ["parked,"] * 3 + ["thesis,"] * 3
    page.click(".examples a >> text=thesis")
    expect(page.locator("article:visible header")).to_contain_text("collisions")
    assert "differs" not in page.inner_text("article:visible header")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390
    assert page.evaluate(
        """[...document.querySelectorAll(".gauge")].every(gauge =>
          gauge.getBoundingClientRect().right
            <= gauge.parentElement.nextElementSibling.getBoundingClientRect().left)"""
    )

    commands = page.locator(".examples code").all_inner_texts()
    assert len(commands) == 18
    assert run_sim(*commands[0].split()[3:]).status == 0
    assert "FAILED" in open_report(commands[0].split()[-1]).inner_text("header")


def test_case_report_marks_changed_run_and_protects_inputs(run_sim, write_custom_scenario, write_file):
    run_sim("sweep", write_custom_scenario(), "--runs", 1, "--out", "out")
    assert run_sim("case", "out", 0).status == 2
    assert run_sim("case", "out", 0, "--report", "out/report.html").status == 2
    write_file("custom.py", Path("custom.py").read_text().replace("else 1, 1", "else 0, 1"))
    assert run_sim("case", "out", 0, "--report", "a.html").status == 0
    assert "This repetition differs" in Path("a.html").read_text()


def test_report_shows_auxiliary_sensors_telemetry_and_zones(run_sim, write_file, open_report):
    write_file(
        "c.py",
        "class C:\n def __init__(self, setup): pass\n"
        " def step(self, frame):\n  self.telemetry = {'tiny': frame.time * 1e-9}\n  return 1, 1",
    )
    write_file(
        "run.yaml",
        """
duration: 3
controller: c.py:C
car: {model: {compass: absent, encoders: {counts_per_revolution: 400}, gyro: true}}
world: {zones: {dock: [[-0.2, 0.1], [0.2, 0.1], [0.2, 0.4], [-0.2, 0.4]]}}
faults: [{sensor: gyro, kind: off}]
""",
    )
    run_sim("run", "run.yaml", "--report", "a.html", "--log", "a.mcap")
    page = open_report(fragment="#run=run.yaml&t=1.5")
    assert read_lane_labels(page, "left_encoder") == [str(list(Log("a.mcap"))[50].tick.frame.encoders.left)]
    assert (read_lane_labels(page, "gyro"), read_lane_labels(page, "telemetry.tiny")) == (["–"], ["1.5e-9"])
    assert "compass" not in page.inner_text("#labels")
    assert page.locator("#ground").evaluate(
        """canvas => canvas.getContext("2d")
          .getImageData(canvas.width / 2 + 9, canvas.height / 2 + 9, 1, 1).data[3]"""
    )


def test_report_lists_failed_runs_first(run_sim, write_custom_scenario, write_file, open_report):
    files = (
        write_custom_scenario(name="good.yaml"),
        write_file("bad.yaml", "sead: 1"),
        write_custom_scenario("failure: kill", name="killed.yaml"),
    )
    assert run_sim("run", *files, "--report", "a.html", "--jobs", 2).status == 2
    page = open_report()
    rows = [
        [cell.strip() for cell in row.split("\t")[:2]]
        for row in page.locator(".runs tbody tr").all_inner_texts()
    ]
    assert rows == [["FAILED", "killed.yaml"], ["NOT JUDGED", "bad.yaml"], ["PASSED", "good.yaml"]]
    assert "SIGKILL" in page.inner_text("article:visible")
    page.click(".runs >> text=good.yaml")
    expect(page.locator("#time")).to_have_attribute("max", "99")
    page.click(".runs a >> text=bad.yaml")
    expect(page.locator("article:visible")).to_contain_text("did you mean 'seed'")
    assert not page.is_visible("#player")


def test_report_escapes_markup_and_quotes(run_sim, write_custom_scenario, open_report):
    name, state = "<img src=x>\"&'é {{1}}.yaml", "</script><!--<img src=x>"
    run_sim(
        "run",
        write_custom_scenario(f"failure: raise, state: '{state}'", name),
        write_custom_scenario(),
        "--report",
        "a.html",
    )
    page = open_report()
    assert page.inner_text("article:visible h2") == page.inner_text(".runs a") == name
    assert read_lane_labels(page, "state") == [state]
    assert "ValueError: <img src=x> lost" in page.inner_text("article:visible pre")
    assert page.locator("img").count() == 0


def test_report_from_log_equals_report_from_run(run_sim, write_custom_scenario):
    run_sim(
        "run",
        write_custom_scenario(extra_yaml=FAULT_SCENARIO_YAML),
        "--report",
        "a.html",
        "--log",
        "logs/a.mcap",
    )
    assert run_sim("report", "logs", "--out", "b.html").status == 0
    assert Path("a.html").read_text() == Path("b.html").read_text().replace(
        "<span>log <b>logs/a.mcap</b></span>", ""
    )


def encode_image(pixels, image_format):
    file = BytesIO()
    Image.fromarray(pixels).save(file, image_format)
    return file.getvalue()


def test_report_shows_drive_with_cameras_and_no_result(run_sim, open_report):
    setup = Setup(0, Car.from_dict({"sonars": {"left": "absent"}}))
    pilot = Pilot(setup.car, Thesis(setup))
    with LogWriter(Path("a.mcap"), Header("hall", "real", setup, "thesis")) as log:
        for tick_number in range(700):
            signals = Signals(Ping(False, 450, 11_644), None)
            log.write_tick(pilot.step(signals), signals)
            log.write_image(encode_image(np.full((6, 8, 3), tick_number // 3, np.uint8), "JPEG"))
        log.write_image(encode_image(np.full((6, 8), 2000, np.uint16), "PNG"), "png", "depth")
        log.write_image(b"garbled", camera="broken")
        log.write_result({"ended": "Ctrl-C", "details": {"latency_ms": {"p50": 1.25, "p99": 4.0}}})
    run_sim("report", "a.mcap", "--out", "a.html")
    page = open_report()
    article_text = page.inner_text("article")
    assert all(
        text in article_text for text in ("NOT JUDGED", "real board", "p50 1.25 · p99 4", "is estimated")
    )
    page.fill("#time", "301")
    assert read_lane_labels(page, "front") == ["2.00 m"] and "left\n" not in page.inner_text("#labels")
    assert page.locator("figcaption").all_inner_texts() == ["rgb, at 9.00 s", "depth, at 20.97 s"]
    for name, grey in (("rgb", 100), ("depth", 127)):
        image = Image.open(BytesIO(page.get_by_alt_text(name).screenshot())).convert("L")
        assert image.getpixel((30, 30)) == pytest.approx(grey, abs=3)


def test_report_shows_perception(run_sim, write_file, open_report):
    scenario_yaml = """
        duration: 2
        controller: parked
        world: {boxes: [{at: [0.15, 0.7], size: [0.2, 0.2], height: 0.03}]}
        car: {camera: {perception: true}}
        faults: [{sensor: camera, kind: dead, modality: rgb, start: 1}]
    """
    run_sim("run", write_file("s.yaml", scenario_yaml), "--report", "a.html")
    page = open_report()
    page.fill("#time", "60")
    captions = [text.partition(",")[0] for text in page.locator("figcaption").all_inner_texts()]
    assert captions == ["rgb", "depth", "labels", "floor"]
    assert float(read_lane_labels(page, "camera[depth_weight]")[0]) > 0.9
    x, y = page.locator("#world").evaluate(FIND_COLOUR_SCRIPT, [0xA2, 0x1C, 0xAF])
    assert x > 0.5 and 0.3 < y < 0.7


def test_report_marks_truncated_log_not_evaluated(run_sim, write_custom_scenario):
    run_sim("run", write_custom_scenario(), "--log", "a.mcap")
    content = Path("a.mcap").read_bytes()
    Path("a.mcap").write_bytes(content[: len(content) // 2])
    run_sim("report", "a.mcap", "--out", "a.html")
    page = Path("a.html").read_text()
    assert "This log is truncated" in page and ">passed<" not in page


def test_report_draws_low_obstacle_on_its_path_and_during_wait(run_sim, write_file, open_report):
    post = "{at: [-1, 1], path: [[-1, 0], [1, 0]], speed: 1, radius: 0.15, height: 0.03, yields: true}"
    goal = "{via: [[1, 1]], at: [0, 2]}"
    write_file("s.yaml", f"duration: 3\ncontroller: parked\ngoal: {goal}\nworld: {{posts: [{post}]}}")
    run_sim("run", "s.yaml", "--report", "a.html")
    page, positions = open_report(), []
    for tick in (0, 33, 70, 99):
        page.fill("#time", str(tick))
        positions.append(find_colour_centroid(page, "#world", palette.MATERIALS["low"]))
    start, corner, waiting, last = positions
    car = find_colour_centroid(page, "#world", palette.CAR)
    assert corner == pytest.approx([start[0], car[1]], abs=0.01)
    assert (waiting[0] - corner[0]) / (car[0] - corner[0]) == pytest.approx(0.42, abs=0.06)
    assert last == pytest.approx(waiting, abs=0.002)
    assert "low obstacle" in page.inner_text("#world-legend")
