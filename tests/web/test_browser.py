"""The pages, in Chromium."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from support.cluster import HOUR, at
from support.scripted_agent import ScriptedAgent
from tenure.cli.main import main

MARKUP = '"><img src=x onerror=alert(1)></title><b id=injected>{{7*7}}'


def test_markup_in_names_labels_commands_and_output_stays_text(cluster, page):
    agent = ScriptedAgent(cluster, "cpu-01")
    job = cluster.submit("vision", cpu=1, name=MARKUP, labels={"note": MARKUP}, command=["echo", MARKUP])
    agent.start_all()
    for _ in range(2):
        cluster.submit("vision", gpu=4, name=MARKUP, time_limit=HOUR)
    for path in ("/", "/schedule", "/jobs", "/events", "/jobs/1"):
        page.goto(path)
        expect(page.locator("main")).to_contain_text(MARKUP if path != "/events" else MARKUP[1:])
        assert page.locator("img, #injected").count() == 0
    assert MARKUP in page.title()

    agent.print(job, f"10%\r\x1b[31m{MARKUP}\x1b[0m\n".encode())
    expect(page.locator("#output pre")).to_have_text(MARKUP)
    assert page.locator("img, #injected").count() == 0


def test_a_live_page_changes_in_place_until_its_token_is_revoked(cluster, page):
    page.goto("/events")
    page.locator("#event-1 summary").click()
    page.get_by_label("Project").fill("half-typed")
    cluster.submit("vision", gpu=1)
    expect(page.locator("table")).to_contain_text("Job 1 started on gpu-01")
    expect(page.locator("#event-1 pre")).to_be_visible()
    expect(page.get_by_label("Project")).to_be_focused()
    expect(page.get_by_label("Project")).to_have_value("half-typed")

    token = cluster.token("root", "admin")
    cluster.delete("/v1/tokens/1", token=token)
    expect(page.get_by_label("Token")).to_be_visible()
    page.keyboard.type(f"{token}\n")
    expect(page.get_by_role("heading", name="Events")).to_be_visible()


def test_the_time_control_moves_every_page_into_the_past(cluster, page):
    first, _ = (cluster.submit("vision", gpu=4, time_limit=3 * HOUR) for _ in range(2))
    cluster.advance(2 * HOUR)
    cluster.release(first)
    cluster.advance(HOUR)

    page.get_by_label("Moment").fill("2027-03-01T02:00")
    page.get_by_label("Moment").press("Enter")
    expect(page.locator("#mode")).to_have_text("Past")
    expect(page.locator("#waiting b")).to_have_text("1")
    for name, text in (("Usage", "GPU hours 4 "), ("Events", "Job 1 started"), ("Schedule", "04:00 gpu-01")):
        page.get_by_role("link", name=name, exact=True).click()
        expect(page.locator("main")).to_contain_text(text, use_inner_text=True)
        expect(page.locator("main")).not_to_contain_text("Job 2 started")
        expect(page.get_by_label("Moment")).to_have_value("2027-03-01T02:00")
    page.locator("#promises a").click()
    expect(page.locator("#why")).to_contain_text("Should start by 04:00")

    page.wait_for_load_state()
    page.get_by_label("Slide through history").press("ArrowRight")
    expect(page).to_have_url(re.compile("at=2027-03-01T01%3A01"))
    expect(page.locator(".lead")).to_contain_text("It waited 1h1m")
    page.get_by_role("link", name="Now").click()
    expect(page.locator("h1 .state")).to_have_text("running")
    expect(page.locator("#mode")).to_have_text("Live")


def test_the_schedule_of_many_nodes_opens_down_to_a_job(cluster, page):
    nodes = {f"cpu-{number}": {"resources": {"cpu": 4}} for number in range(1, 201)}
    cluster.post("/v1/apply", {"nodes": nodes})
    cluster.put("/v1/reservations/repair", {"nodes": ["cpu-12"], "start": at(4 * HOUR), "duration": HOUR})
    cluster.submit("vision", cpu=4, count=200, time_limit=2 * HOUR)
    cluster.advance(HOUR)
    page.goto("/schedule")
    expect(page.locator(".track")).to_have_count(21)
    page.get_by_role("link", name="cpu-11 +9").click()
    expect(page.locator(".row > a")).to_have_text([f"cpu-{number}" for number in range(11, 21)])
    expect(page.locator(".row", has=page.locator(".booking")).locator("> a")).to_have_text("cpu-12")
    page.locator(".held").first.click()
    expect(page.locator("h1")).to_contain_text("Job 1")


def test_a_simulation_report_is_one_file_with_its_charts(page, tmp_path):
    trace, report = Path(__file__).parents[2] / "examples" / "trace.swf", tmp_path / "report.html"
    (short := tmp_path / "<i>.swf").write_text("".join(trace.read_text().splitlines(keepends=True)[:100]))
    with pytest.raises(SystemExit, match="0"):
        main(["simulate", str(short), "--report", str(report)])
    page.goto(report.as_uri())
    expect(page.locator("h1")).to_have_text("Simulation of <i>.swf")
    layer = page.get_by_label("CPUs held by project").locator("path.c0")
    expect(layer).to_have_css("fill", "rgb(76, 114, 224)")
