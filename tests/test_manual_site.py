"""The manual builds into a site that needs no network, and its links lead somewhere."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright

from support.environments import CHECKOUT, program

PAGES = [*sorted(CHECKOUT.glob("*.md")), *sorted(CHECKOUT.glob("docs/**/*.md"))]
OUTSIDE = r"(?:[a-z]+:)?//"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Any warning fails the build: a broken link or anchor, or a page that the index lacks."""
    folder = tmp_path_factory.mktemp("site")
    build = [sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning"]
    done = subprocess.run([*build, CHECKOUT / "docs", folder], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return folder


def parsed(html):
    return BeautifulSoup(html, "html.parser")


def rendered(page):
    return parsed(MarkdownIt().enable("table").render(page.read_text()))


def test_the_site_loads_nothing_from_outside(site):
    pages = list(site.rglob("*.html"))
    assert len(pages) > len(list(CHECKOUT.glob("docs/**/*.md")))
    for page in pages:
        loaded = parsed(page.read_text()).select("[src], link[href]")
        addresses = [tag.get("src") or tag["href"] for tag in loaded]
        assert [address for address in addresses if re.match(OUTSIDE, address)] == []
    for sheet in site.rglob("*.css"):
        assert re.findall(rf"""(?:url\(|@import )["']?{OUTSIDE}""", sheet.read_text()) == []


def search_and_open(site, word, title):
    """Every address that the browser asks for on the way."""
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium"))
        page = browser.new_page(offline=True)
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto((site / "index.html").as_uri())
        page.get_by_role("search").get_by_placeholder("Search").fill(word)
        page.keyboard.press("Enter")
        page.locator("#search-results").get_by_text(title).first.click()
        page.wait_for_load_state()
        return requested


def test_search_works_offline_and_with_no_server(site):
    # A thread can have one Playwright, and the tests of reports may have left theirs open.
    with ThreadPoolExecutor() as pool:
        found = pool.submit(search_and_open, site, "straggler", "Debug a distributed job")
    requested = found.result()
    assert (site / "how-to/distributed-jobs.html").as_uri() in requested
    assert [url for url in requested if not url.startswith(("file:", "data:"))] == []


def test_each_commands_section_has_its_help_and_only_real_options(site):
    page = parsed((site / "reference/commands.html").read_text())
    sections = page.select("section[id^=samerun-]")
    assert len(sections) > 10
    for section in sections:
        help_text = section.details.get_text()
        assert f"Usage: {section['id'].replace('-', ' ', 1)} " in help_text
        described = " ".join(cell.get_text() for cell in section.select("td:first-child"))
        assert set(re.findall(r"--[\w-]+", described)) <= set(re.findall(r"--[\w-]+", help_text))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_links_lead_to_a_file_and_a_heading_in_a_repository_browser(page):
    for tag in rendered(page).select("a, img"):
        file, _, anchor = (tag.get("href") or tag["src"]).partition("#")
        target = page.parent / file if file else page
        assert target.is_file()
        if anchor:
            headings = (heading.get_text() for heading in rendered(target).select("h1, h2, h3"))
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
