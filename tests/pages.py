# SPDX-License-Identifier: GPL-2.0
"""Writes small results files with chosen figures, and reads a report as its reader does."""

from xml.etree import ElementTree

from support import rows, sample

AWKWARD = '</script><img src=x onerror="document.title=1"><b>%{x} &amp; $a$'


def figure(test, value, spread=0.1, *, variant="", key="", metric="", **fields):
    """A record whose median is the value, and whose interval is that ± the spread."""
    record = {
        "type": "samples",
        "test": test,
        "case": "/".join(filter(None, (variant, key, metric))),
        "variant": variant,
        "key": key,
        "metric": metric,
        "prog_type": "tc",
        "jump": None,
        "source": "native",
        "unit": "ns",
        "resolution": 0,
        "dropped": 0,
        "headline": True,
        "values": [value - spread, value, value + spread] * 3,
    }
    return record | fields


def cost(value, spread=0.1, jump="retpoline", **fields):
    case = {"key": "dynamic", "metric": "per_call", "jump": jump}
    return figure("tailcall_cost", value, spread, **case, **fields)


def host_run(kernel, *figures, family="26"):
    cpu = {"cpu": "AMD EPYC", "cpu_family": family, "cpu_model": "2", "hypervisor": None}
    facts = sample()[0] | cpu | {"kernel": kernel, "label": "", "clock": "real"}
    return [facts, *figures, {"type": "end"}]


def is_own(request):
    """The page itself, or an image that it makes in memory."""
    return request.is_navigation_request() or request.url.startswith("blob:")


def sections(page):
    return page.eval_on_selector_all("section", "all => all.map(section => section.id)")


def drawn(plot):
    """A plot may wait to be drawn until it is scrolled to."""
    plot.scroll_into_view_if_needed()
    plot.locator(".main-svg").first.wait_for()
    return plot


def traces(plot):
    """By name, without the mark that a busy machine may add."""
    found = drawn(plot).evaluate("plot => plot.data")
    return {trace["name"].removesuffix(" *"): trace for trace in found if "name" in trace}


def texts(element, selector):
    return [text.strip() for text in element.locator(selector).all_text_contents()]


def on_a_phone(page):
    page.set_viewport_size({"width": 390, "height": 800})
    return page


def boxes(locator):
    return locator.evaluate_all("all => all.map(each => each.getBoundingClientRect().toJSON())")


def expect_at_the_top(page, selector):
    page.wait_for_function(
        "selector => Math.abs(document.querySelector(selector).getBoundingClientRect().top) < 60",
        arg=selector,
        timeout=5000,
    )


def saved_text(element):
    """All the text of the SVG that a figure's button saves."""
    return " ".join(ElementTree.fromstring(saved(element, "SVG")).itertext())


def saved(element, kind):
    """The bytes that a figure's button saves. It is pressed by keyboard."""
    with element.page.expect_download() as download:
        element.get_by_role("button", name=f"Save {kind}").press("Enter")
    return download.value.path().read_bytes()


def saved_rows(element):
    return rows(saved(element, "CSV").decode())
