"""What a report shows in a browser."""

#: What each of HTML, Plotly's labels, its templates, Jinja and a terminal would act on.
HOSTILE = '</script><img src=x onerror=alert(1)><a href="x">&amp;</a> %{y} {{7*7}} \x1b[1m'
AS_SHOWN = HOSTILE.replace("\x1b", r"\x1b")


def figure(page, metric):
    """The first chart of that metric, once it has been drawn."""
    found = page.locator("figure").nth(texts(page, "figure h3").index(metric))
    found.scroll_into_view_if_needed()
    found.locator(".scatterlayer .trace").first.wait_for(state="attached")
    return found


def traces(figure):
    return figure.locator(".plot").evaluate("plot => plot.data")


def hover_text(figure):
    figure.locator(".plot").hover()
    return figure.locator(".hoverlayer .legendtext").first.text_content()


def texts(within, selector):
    return [" ".join(text.split()) for text in within.locator(selector).all_text_contents()]


def has_no_foreign_element(page):
    return page.locator("img, a:not([href^='#'])").count() == 0


def fits_its_window(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")
