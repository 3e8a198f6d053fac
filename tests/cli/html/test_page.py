"""The audit's page, opened from a file in a real browser."""

import shutil
from typing import get_args

import pytest

from nodeyard.cli.output.html.page import REASONS, render
from nodeyard.disruption.blockers import Blocker, BlockerReason
from nodeyard.planning.audit import result
from tests.cli.html.documents import costs, document, node, saving

# Without these, Chromium itself calls its maker's servers.
FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
TWELVE = [node(index) for index in range(12)]


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    if not chromium:
        pytest.skip("chromium is not on PATH, so the audit's page is not tested in a browser")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=FLAGS)


@pytest.fixture(scope="module")
def tab(browser):
    page = browser.new_page()
    page.set_default_timeout(120_000)
    return page


@pytest.fixture
def show(tab, tmp_path):
    """Opens the page of an audit, and fails the test if the page loads anything or the browser complains."""
    file = tmp_path / "audit.html"
    requests, complaints = [], []
    listeners = {
        "request": lambda request: requests.append(request.url),
        "console": lambda message: complaints.append(message.text),
        "pageerror": lambda error: complaints.append(error.message),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)

    def opened(audit):
        file.write_text(render(audit), encoding="utf-8")
        tab.emulate_media(media="null", color_scheme="light")
        tab.set_viewport_size({"width": 1200, "height": 800})
        tab.goto(file.as_uri())
        return tab

    opened.complaints = complaints
    yield opened
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert requests == [file.as_uri()]
    assert complaints == []


def texts(page, selector):
    return page.eval_on_selector_all(selector, "all => all.map(each => each.textContent.replace(/\\s+/g, ' ').trim())")


def focused(page):
    return page.evaluate("document.activeElement.ariaLabel ?? document.activeElement.textContent")


def test_every_blocker_has_a_title():
    assert set(REASONS) == set(get_args(BlockerReason))


def test_the_figures_need_no_script():
    written, _ = render(document(TWELVE)).split("<script", 1)
    for text in ("$2,920", "Allow one eviction", "kubectl patch pdb web", "A PodDisruptionBudget blocks eviction"):
        assert text in written


def test_figures_are_dollars_a_month_and_say_what_is_not_known(show):
    nodes = [*TWELVE, node(13, price=None, cost=None, idle=None)]
    what_if = result.WhatIf(objects=("NodePool/web",), settled_price=2.0, saving=-1.0, monthly_saving=-730.0)
    pending = tuple(result.PendingPod(pod=f"shop/{index}", reason="it is too large") for index in range(60))
    page = show(document(nodes, what_if=what_if, pending=pending, costs=costs(workloads=15)))
    assert texts(page, ".figure") == ["$2,920 a month", "25%", "$2,190 a month", "$511 a month"]
    assert "For 13 nodes, not counting 1 of unknown price." in texts(page, "#figures dd")
    assert texts(page, "#what-if strong") == ["$730 a month more"]
    assert texts(page, "#savings .number") == ["$365", "~$292", "$511"]
    assert texts(page, "#by-blocker tbody tr") == ["A PodDisruptionBudget blocks eviction 2 $730 $2,190"]
    assert texts(page, "#by-workload .quiet > *") == ["3 others", "6", "$219", "Idle capacity", "$730"]
    assert texts(page, "#problems li")[-1].startswith("10 more")
    assert texts(page, ".node:last-child .number")[-1] == "unknown"
    assert page.locator("#map button").count() == 12


def test_errors_and_skipped_input_are_shown_above_the_figures(show):
    audit = document(TWELVE, caveats=("The dump has no DaemonSets.",))
    assert 'id="incomplete"' not in render(audit)
    audit["findings"] = [{"severity": "error", "object": "NodePool/web", "message": "it has no node class"}]
    audit["skipped"] = [{"file": "a.yaml", "object": None, "reason": "it is a template"}]
    page = show(audit)
    assert page.is_visible("#incomplete")
    assert texts(page, "#basis li")[:3] == [
        "The dump has no DaemonSets.",
        "There is an error in NodePool/web: it has no node class",
        "a.yaml was not examined: it is a template",
    ]


def test_the_headline_is_a_single_saving_where_that_beats_the_combined_one():
    assert '"figure saving">$1,460 <' in render(document(TWELVE, savings=(saving(saving=2.0), saving())))


def test_small_savings_are_one_key_press_away(show):
    page = show(document(TWELVE, savings=tuple(saving(title=f"Edit {index}") for index in range(8))))
    assert texts(page, ".title:visible")[-2:] == ["Edit 5", "2 smaller savings"]
    page.press("#smaller > summary", "Enter")
    assert texts(page, ".title:visible")[-2:] == ["Edit 6", "Edit 7"]


def test_a_cluster_without_nodes_has_a_page(show):
    nothing = result.Costs(idle=0, by_pool=(), by_blocker=(), by_namespace=(), by_workload=())
    page = show(document([], cluster=None, price=0, settled_price=0, savings=(), combined=None, costs=nothing))
    assert texts(page, "h1, h2:visible") == ["Node audit", "What this rests on"]


def test_the_map_is_sized_by_price_and_coloured_by_use(show):
    prices = [0.8, 0.4, 0.3, 0.2, 0.1]
    uses = [0, 0.3, 0.5, 0.7, 1]
    pairs = enumerate(zip(prices, uses, strict=True))
    page = show(document(node(index, pool="web", price=price, idle=price * (1 - use)) for index, (price, use) in pairs))
    boxes = page.eval_on_selector_all("#map button", "all => all.map(each => each.getBoundingClientRect().toJSON())")
    whole = page.locator("#map .boxes").bounding_box()
    shares = [box["width"] * box["height"] / (whole["width"] * whole["height"]) for box in boxes]
    assert shares == pytest.approx([price / sum(prices) for price in prices], rel=0.01)
    colours = "all => all.map(each => getComputedStyle(each).backgroundColor)"
    legend = page.eval_on_selector_all("#legend span", colours)
    assert len(set(legend)) == 5
    assert page.eval_on_selector_all("#map button", colours) == legend


def test_the_table_sorts_and_filters(show):
    page = show(document(TWELVE))
    assert texts(page, ".opener")[:2] == ["node-11", "node-10"]
    page.press("#nodes thead th:first-child button", "Enter")
    assert texts(page, ".opener") == [each.name for each in TWELVE]
    page.keyboard.press("Enter")
    assert texts(page, "[aria-sort=descending]") == ["Node"]
    page.select_option("#pool", "data")
    assert texts(page, ".opener") == ["node-10", "node-6", "node-2"]
    page.select_option("#outcome", "Will be deleted")
    assert texts(page, "#shown") == ["Nodes 1 to 1 of 1 that match, out of 12: $80 a month in all."]
    page.select_option("#outcome", "")
    page.fill("#search", "SHOP/web-6-1 pdb")
    assert texts(page, ".opener") == ["node-6"]
    page.fill("#search", "nothing")
    assert texts(page, "#shown") == ["No node matches."]


def test_the_keyboard_leads_from_the_map_to_a_nodes_pods_and_blockers(show):
    page = show(document(TWELVE))
    page.fill("#search", "nothing")
    page.press("#savings li:last-child summary", "Tab")
    assert focused(page).startswith("node-9 ")
    page.keyboard.press("Tab")
    assert page.evaluate("document.activeElement.id") == "search"
    for key in ("Shift+Tab", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    assert focused(page) == "node-8"
    assert texts(page, ".details li strong") == [REASONS["pdb"], REASONS["budget"]]
    assert texts(page, ".pods td:first-child") == ["shop/web-8-0", "shop/web-8-1"]
    page.keyboard.press("Space")
    assert texts(page, ".details, [aria-expanded=true]") == []


def test_names_stay_text(show):
    name = '</script><!--<i id="x">\'&amp;{{ 7 * 7 }}</i>é'
    pod = result.AuditedPod(name=name, workload=name, cpu=name, memory=name)
    named = dict.fromkeys(("name", "pool", "instance_type", "capacity_type", "zone"), name)
    audit = document(
        [node(1, blockers=(Blocker(name, name, name),), pods=(pod,), **named)],
        cluster=name,
        savings=(saving(title=name, command=name, risks=(name,)), saving(object=name, patch={name: 1}, command=None)),
        costs=costs(name, name),
        pending=(result.PendingPod(pod=name, reason=name),),
        stuck=(result.StuckNode(node=name, problem="drifted", message=name),),
        caveats=(name,),
        what_if=result.WhatIf(objects=(name,), settled_price=1, saving=1, monthly_saving=730),
    )
    page = show(audit)
    page.press("#map button", "Enter")
    assert page.locator("i").count() == 0
    assert page.title() == f"Node audit of {name}"
    for selector in (".title", "pre", "#by-pool tbody th", "#map strong", ".opener", ".details code", ".pods td"):
        assert texts(page, selector)[0] == name


def test_the_policy_lets_no_other_script_run(show):
    page = show(document(TWELVE))
    with page.expect_console_message():
        page.evaluate("document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))")
    assert page.evaluate("window.ran") is None
    assert "Content Security Policy" in show.complaints.pop()


# This gives the lowest contrast, as WCAG 2 defines it, between any text and its background, and the page's luminance.
CONTRAST = """() => {
  const linear = (value) => (value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
  const luminance = (colour) => {
    const [red, green, blue] = colour.match(/[\\d.]+/g).map((value) => linear(value / 255));
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue;
  };
  const behind = (each) => {
    const colour = getComputedStyle(each).backgroundColor;
    return colour === "rgba(0, 0, 0, 0)" ? behind(each.parentElement) : luminance(colour);
  };
  const ratios = [...document.querySelectorAll("body *")].map((each) => {
    const pair = [luminance(getComputedStyle(each).color) + 0.05, behind(each) + 0.05];
    return Math.max(...pair) / Math.min(...pair);
  });
  return [Math.min(...ratios), behind(document.body)];
}"""


def test_it_is_readable_in_light_in_dark_on_paper_and_on_a_phone(show):
    page = show(document(TWELVE))
    page.press(".opener", "Enter")
    for media, scheme, is_dark in (("screen", "light", False), ("screen", "dark", True), ("print", "dark", False)):
        page.emulate_media(media=media, color_scheme=scheme)
        contrast, background = page.evaluate(CONTRAST)
        assert contrast >= 4.5
        assert (background < 0.5) == is_dark
    for media, width in (("print", 680), ("screen", 375)):
        page.emulate_media(media=media)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator("details[open]").count() == 2
    page.evaluate("dispatchEvent(new Event('afterprint'))")
    assert page.locator("details[open]").count() == 0


def test_five_thousand_nodes_are_all_on_the_map_and_a_page_of_them_in_the_table(show):
    page = show(document(node(index, pod_count=1) for index in range(5000)))
    assert page.evaluate("document.querySelectorAll('#map button').length") == 5000
    assert len(texts(page, ".opener")) == 50
    page.press("#next", "Enter")
    assert texts(page, "#shown")[0].startswith("Nodes 51 to 100 of 5,000")
    page.press("#map button[tabindex='0']", "End")
    page.keyboard.press("Enter")
    assert texts(page, ".pods td:first-child") == ["shop/web-2-0"]
    assert texts(page, "#shown")[0].startswith("Nodes 4,951 to 5,000 of 5,000")
