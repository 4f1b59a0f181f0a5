"""The HTML page, as text and in Chromium, where it is used with the mouse and the keyboard."""

import html
import re
import shutil

import numpy as np
import pytest

import simtemu
from tests.support import run
from tests.support.profiling import profile_of

MARKUP = "</script><img src=x onerror=console.error(1)> & {{ 7 * 7 }} <!--"
SCATTER = f"x[tid * 32] = 1  # {MARKUP}"
OVERFLOW = "half = pl.simt.cast(tid * 1700.0, pl.DT_FP16)"
TWO_CASTS = "pair = pl.simt.cast(tid * 2000.0, pl.DT_FP16) + pl.simt.cast(tid * 1e-20, pl.DT_FP16)"
UNEVEN = f"""
for step in pl.range(tid + pl.simt.block_idx().x):
    value = x[0]
{SCATTER}
{OVERFLOW}
{TWO_CASTS}
"""
OUTLIER = (
    "if pl.simt.block_idx().x == x[0] and tid == x[1]:\n    for step in pl.range(500):\n        x[2] += 1"
)
FEW_LANES = "x[tid + 1] = 1"
MANY = "\n".join(f"x[tid * 32 + {line}] = 1" for line in range(8)) + f"\n{OVERFLOW}"
FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
LAUNCHES = ["uneven", "outlier", "few lanes", "fault", "many"]


@pytest.fixture(scope="module")
def profile():
    with simtemu.profile() as profile:
        run(UNEVEN, 3, 40, x=np.zeros(2048, np.int32))
        run(OUTLIER, 20, 64, x=np.array([12, 63, 0], np.int32))
        run(FEW_LANES, 1, 6, x=np.zeros(8, np.int32))
        with pytest.raises(simtemu.KernelFault):
            run(FEW_LANES, 1, 32, x=np.zeros(8, np.int32))
        run(MANY, 1, 64, x=np.zeros(2048, np.int32))
    return profile


@pytest.fixture(scope="module")
def path(profile, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "profile.html"
    profile.save(path)
    return path


@pytest.fixture(scope="module")
def browser():
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        pytest.skip("there is no chromium on PATH")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=executable, args=FLAGS)
        yield browser.new_page(permissions=["clipboard-read"])
        browser.close()


@pytest.fixture
def tab(browser):
    """Any message on the console fails the test."""
    messages = []

    def note(message):
        messages.append(message)

    browser.on("console", note), browser.on("pageerror", note)
    browser.set_viewport_size({"width": 1280, "height": 900})
    browser.goto("about:blank")
    yield browser
    browser.evaluate("console.log('heard')")
    browser.remove_listener("console", note), browser.remove_listener("pageerror", note)
    assert list(map(str, messages)) == ["heard"]


@pytest.fixture
def expect(browser):
    return pytest.importorskip("playwright.sync_api").expect


@pytest.fixture
def visit(tab, path, expect):
    def visit(launch):
        tab.goto(f"{path.as_uri()}#launch={LAUNCHES.index(launch) + 1}")
        main = tab.locator("main:visible")
        expect(main.locator(".caption")).to_contain_text("pin")
        return main

    return visit


def test_the_page_is_small_escaped_and_self_contained(path):
    page = path.read_text(encoding="utf-8")
    assert len(page) < 500_000
    assert "<img" not in page
    assert "&lt;/script&gt;&lt;img" in page
    assert not re.search(r"https?:|url\(|@import", page)


def test_a_notebook_gets_the_same_page_in_a_frame(profile, path):
    (framed,) = re.fullmatch(r'<iframe [^>]*srcdoc="([^"]*)"></iframe>', profile._repr_html_()).groups()
    assert html.unescape(framed) == path.read_text(encoding="utf-8")


def test_the_casts_gauge_counts_underflows_to_floats_only():
    body = "half = pl.simt.cast(x[tid], pl.DT_FP16)\nwhole = pl.simt.cast(x[tid], pl.DT_INT32)"
    page = html.unescape(profile_of(run, body, x=np.full(32, 1e-20, np.float32))._repr_html_())
    assert re.search(r"Casts\s+1\s+of 2 casts in the source damaged", re.sub("<[^>]*>", " ", page))


def test_the_busiest_thread_is_named_and_a_click_pins_one(visit, tab, expect):
    main = visit("uneven")
    expect(main.locator(".busiest")).to_have_text("Busiest: thread 39 of block 2")
    main.get_by_role("button", name="loads").click()
    canvas = main.locator("canvas")
    width, height = (canvas.bounding_box()[side] for side in ("width", "height"))
    canvas.click(position={"x": 64 + (width - 70) * 37.5 / 40, "y": height / 2})
    tab.mouse.move(0, 0)
    expect(main.locator(".pin p")).to_have_text("thread 37 of block 1 (warp 1, lane 5) loads: 38")
    for flag in ("--trace", "--debug"):
        main.get_by_label(f"Copy the {flag} argument").click()
        assert tab.evaluate("navigator.clipboard.readText()") == f"{flag} 1:37"


@pytest.mark.parametrize(
    ("grid", "block", "thread"),
    [((16384, 1024), 12345, 777), pytest.param((65535, 64), 65400, 63, marks=pytest.mark.long)],
)
def test_one_busy_thread_among_millions_is_found_and_zoomed_to(grid, block, thread, tab, tmp_path, expect):
    path = tmp_path / "outlier.html"
    profile_of(run, OUTLIER, *grid, x=np.array([block, thread, 0], np.int32)).save(path)
    assert path.stat().st_size < 500_000
    tab.goto(path.as_uri())
    main = tab.locator("main:visible")
    expect(main.locator(".range")).to_have_text("Least 2, mean 2, most 1,003.")
    main.get_by_role("link", name=f"Go to thread {thread} of block {block}").click()
    expect(main.locator(".pin input").first).to_have_value(f"--trace {block}:{thread}")
    expect(main.locator(".pin p")).to_contain_text("statements: 1,003")
    # Zoomed in, even the corner of the map is near that thread.
    main.locator("canvas").click(position={"x": 66, "y": 8})
    expect(main.locator(".pin input").first).to_have_value(re.compile(rf"--trace {block - 5}:"))
    main.get_by_role("button", name="stores").click()
    expect(main.locator(".range")).to_contain_text("most 500.")
    expect(main.locator(".busiest")).to_have_text(f"Busiest: thread {thread} of block {block}")


def test_the_keyboard_alone_reaches_launches_lines_and_the_map(tab, path, expect):
    def tab_to(selector):
        for _ in range(60):
            tab.keyboard.press("Tab")
            if tab.evaluate("selector => document.activeElement.matches(selector)", selector):
                return
        pytest.fail(f"Tab never reaches {selector}")

    tab.goto(path.as_uri())
    main = tab.locator("main:visible")
    tab_to(".overview a")
    tab.keyboard.press("Enter")
    tab_to("tr[data-line]")
    for key in ["ArrowDown"] * 4 + ["Enter"]:
        tab.keyboard.press(key)
    expect(main.locator("[aria-current] .code")).to_have_text(SCATTER)
    expect(main.locator(".details")).to_contain_text("120 sectors")
    expect(main.locator(".details")).to_contain_text("touches 20 sectors per warp")
    tab_to("canvas")
    for key, place in [("ArrowLeft", "2:39"), ("ArrowLeft", "2:38"), ("ArrowUp", "1:38"), ("b", "2:39")]:
        tab.keyboard.press(key)
        expect(main.locator(".pin input").first).to_have_value(f"--trace {place}")
    tab_to(".pin button")


def test_a_narrow_window_keeps_the_source_in_view(visit, tab):
    tab.set_viewport_size({"width": 700, "height": 900})
    main = visit("uneven")
    cells = main.locator(".code").evaluate_all(
        "cells => cells.map(cell => [cell.getBoundingClientRect().right, cell.clientWidth, cell.scrollWidth])"
    )
    assert all(right <= 700 and width == needed > 450 for right, width, needed in cells)
    assert tab.evaluate("document.documentElement.scrollWidth") <= 700
    main.get_by_role("button", name="sectors").click()
    row = main.locator("tr", has=tab.locator(".code", has_text="x[tid * 32]"))
    assert row.locator(".count:visible").all_inner_texts() == ["120"]


def test_a_column_shades_the_lines(visit):
    main = visit("uneven")
    for column, line in [("bytes", "value = x[0]"), ("overflows", TWO_CASTS)]:
        main.locator(".source").get_by_role("button", name=column).click()
        assert main.locator("tr[style='--share: 1;'] .code").inner_text().strip() == line


def test_back_returns_to_the_launch_before(visit, tab, expect):
    heading = visit("uneven").locator("h1")
    tab.get_by_label("Launch", exact=True).select_option("3")
    expect(heading).to_have_text("kernel 1 block of 6 threads")
    tab.locator("main:visible .code").last.click()
    tab.go_back()
    expect(heading).to_have_text("kernel 3 blocks of 40 threads")
    expect(tab.get_by_label("Launch", exact=True)).to_have_value("1")
    tab.go_forward()
    tab.reload()
    expect(heading).to_have_text("kernel 1 block of 6 threads")
    expect(tab.locator("[aria-current] .code")).to_have_text(FEW_LANES)


def test_several_launches_open_on_an_overview(tab, path, profile, expect):
    tab.goto(path.as_uri())
    warps = [kernel.totals["warp_executions"] for kernel in profile.kernels]
    expect(tab.locator("main:visible td:nth-child(2)")).to_have_text([f"{n:,}" for n in [*warps, sum(warps)]])
    expect(tab.locator(".overview tbody tr").nth(3)).to_contain_text("fault: out-of-bounds")


def test_a_fault_shows_at_its_line(visit, expect):
    main = visit("fault")
    expect(main.locator(".fault")).to_contain_text("thread 7 of block 0 writes x[8]")
    expect(main.locator(".faulted .code")).to_have_text(FEW_LANES)
    expect(main.locator(".faulted + tr")).to_contain_text("out-of-bounds")
    expect(main).not_to_contain_text("Nothing stands out")


def test_two_casts_on_a_line_show_their_own_losses(visit, expect):
    main = visit("uneven")
    # In each of 3 blocks, threads 33 to 39 overflow, and all but thread 0 underflow.
    for row, counts in [(2, ["120", "21", "0"]), (3, ["120", "0", "117"])]:
        cells = (
            main.locator(".casts tr").nth(row).locator("td:is(:nth-child(2), :nth-child(4), :nth-child(5))")
        )
        expect(cells).to_have_text(counts)
    expect(main.locator(".part .picked")).to_have_text(["21", ""])
    expect(main.locator(".gauge", has_text="Casts")).to_contain_text("3 of 3 casts")


def test_gauges_agree_with_findings(visit, expect):
    main = visit("few lanes")
    expect(main.locator(".gauge:not(.good)")).to_have_text(re.compile(r"Active lanes\s+6.0 of 32"))
    expect(main.locator(".group h3")).to_have_text(["Idle lanes"])


def test_findings_of_one_kind_are_grouped(visit, expect):
    main = visit("many")
    expect(main.locator(".group h3")).to_have_text(["Casts that overflow", "Uncoalesced accesses 8 places"])
    expect(main.locator(".findings .remark:visible")).to_have_count(3)
    main.get_by_text("6 more").click()
    expect(main.locator(".findings .remark:visible")).to_have_count(9)


def test_one_thread_is_singular(visit, tab, expect):
    visit("outlier").locator(".bars").first.locator("div").last.hover()
    expect(tab.locator("#tip")).to_have_text(re.compile(r"^1 thread\s+with"))


def test_links_work_in_a_notebook(profile, tab, expect):
    tab.set_content(profile._repr_html_())
    frame = tab.frame_locator("iframe")
    frame.locator(".overview a").first.click()
    frame.locator("main:visible .to-thread").first.click()
    expect(frame.locator("main:visible .pin input").first).to_have_value("--trace 0:39")


@pytest.mark.long
def test_the_most_blocks_with_no_two_alike_fit_in_5_mb(tab, tmp_path, expect):
    body = """
        for step in pl.range(x[pl.simt.block_idx().x, tid]):
            if x[step, tid] > 8:
                out[tid] = pl.simt.cast(step * 9999.5, pl.DT_FP16)
    """
    x = np.random.default_rng(0).integers(0, 16, (65535, 128)).astype(np.int8)
    x[60000, 99] = 127
    profile_of(run, body, 65535, 128, x=x, out=np.zeros(128, np.float16)).save(tmp_path / "large.html")
    assert (tmp_path / "large.html").stat().st_size <= 5_000_000
    tab.goto((tmp_path / "large.html").as_uri())
    tab.get_by_role("button", name="statements").click()
    expect(tab.locator(".busiest")).to_have_text("Busiest: thread 99 of block 60000")
