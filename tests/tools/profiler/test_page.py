"""The HTML page, as text and in a browser."""

import html
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import simtemu
from tests.support import run

MARKUP = "</script><img src=x onerror=console.error(1)> & {{ 7 * 7 }} <!--"
SCATTER = f"x[tid * 32] = 1  # {MARKUP}"
OVERFLOW = "half = pl.simt.cast(tid * 1700.0, pl.DT_FP16)"
SMALL = f"for step in pl.range(tid + pl.simt.block_idx().x):\n    value = x[0]\n{SCATTER}\n{OVERFLOW}"
LARGE = "if pl.simt.block_idx().x == 65400 and tid == 63:\n    x[0] = 1"
FLAGS = [
    *("--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"),
    *("--disable-component-update", "--disable-sync", "--window-size=1280,900"),
    *("--enable-logging=stderr", "--dump-dom"),
]


@pytest.fixture(scope="module")
def profile():
    with simtemu.profile() as profile:
        run(SMALL, 3, 40, x=np.zeros(2048, np.int32))
        run(LARGE, 65535, 64, x=np.zeros(1, np.int32))
    return profile


@pytest.fixture(scope="module")
def page(profile, tmp_path_factory):
    path = tmp_path_factory.mktemp("page") / "profile.html"
    profile.save(path)
    return path.read_text(encoding="utf-8")


def test_the_casts_card_counts_underflows_to_floats_only(tmp_path):
    with simtemu.profile() as profile:
        body = "half = pl.simt.cast(x[tid], pl.DT_FP16)\nwhole = pl.simt.cast(x[tid], pl.DT_INT32)"
        run(body, x=np.full(32, 1e-20, np.float32))
    profile.save(tmp_path / "profile.html")
    text = re.sub("<[^>]*>", " ", (tmp_path / "profile.html").read_text(encoding="utf-8"))
    assert re.search(r"Casts\s+32\s+overflow, underflow", text)


def test_the_page_is_small_escaped_and_self_contained(page):
    assert len(page) < 500_000
    assert "<img" not in page
    assert "&lt;/script&gt;&lt;img" in page
    assert not re.search(r"https?:|url\(|@import", page)


def test_a_notebook_gets_the_same_page_in_a_frame(profile, page):
    (framed,) = re.fullmatch(r'<iframe [^>]*srcdoc="([^"]*)"></iframe>', profile._repr_html_()).groups()
    assert html.unescape(framed) == page


def test_the_page_works_in_a_browser(page, tmp_path):
    browser = shutil.which("chromium") or shutil.which("chromium-browser")
    if not browser:
        pytest.skip("there is no chromium on PATH")
    driver = Path(__file__).with_name("drive_page.js").read_text()
    path = tmp_path / "driven.html"
    # The driver's own message shows that this test would see the page's.
    path.write_text(f"{page}<script>{driver}; console.log('driven')</script>", encoding="utf-8")
    as_root = ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    command = [browser, *FLAGS, *as_root, f"--user-data-dir={tmp_path / 'browser'}", path.as_uri()]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", timeout=120, check=True)

    assert re.findall(r'CONSOLE.*?\] "(.*)"', done.stderr) == ["driven"], done.stderr
    small, large = json.loads(html.unescape(re.search("<output>(.*)</output>", done.stdout)[1]))
    assert small["title"] == "kernel 3 blocks of 40 threads"
    assert small["tips"]["loads"] == "loads: 41\nblock 2, thread 39 (warp 1, lane 7)\n--trace 2:39"
    assert [small["tips"][name].split("\n")[0] for name in ("overflows", "atomics")] == [
        "overflows: 1",
        "atomics: 0",
    ]
    assert len({small["pictures"][name] for name in ("loads", "overflows", "atomics")}) == 3
    assert small["hottest"]["gm_bytes"] == "value = x[0]"
    assert small["hottest"]["overflows"] == small["sought"] == OVERFLOW
    assert SCATTER in small["source"]
    # One store among four million threads is still to be found, under its own block's number.
    assert large["tips"]["stores"].startswith("stores: 1\nblock 65400, thread 63")
