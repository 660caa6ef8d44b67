"""Starts headless Chromium and Firefox, and wraps the WebDriver calls that the browser tests share."""

import os
from contextlib import contextmanager

from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.wait import WebDriverWait

from report.reports import find_program

CHROMIUM_FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--disable-component-update"]
TIMEOUT_SECONDS = 10


def start_chromium(has_javascript):
    options = webdriver.ChromeOptions()
    options.binary_location = find_program("chromium", "CHROMIUM")
    for flag in CHROMIUM_FLAGS + ["--no-sandbox"] * (hasattr(os, "geteuid") and os.geteuid() == 0):
        options.add_argument(flag)
    options.add_experimental_option("prefs", {"profile.default_content_setting_values.javascript": 2 - has_javascript})
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    options.enable_bidi = True
    return webdriver.Chrome(options, webdriver.ChromeService(find_program("chromedriver", "CHROMEDRIVER")))


def start_firefox(has_javascript):
    options = webdriver.FirefoxOptions()
    options.binary_location = find_program("firefox", "FIREFOX")
    options.add_argument("--headless")
    options.set_preference("javascript.enabled", has_javascript)
    options.enable_bidi = True
    return webdriver.Firefox(options, webdriver.FirefoxService(find_program("geckodriver", "GECKODRIVER")))


BROWSERS = {"chromium": start_chromium, "firefox": start_firefox}


@contextmanager
def open_browser(name, has_javascript=True):
    """Yield a `Browser` of the kind `name`. The driver's path is explicit, so Selenium downloads nothing."""
    with BROWSERS[name](has_javascript) as driver:
        yield Browser(driver)


class Browser:
    """One tab of `driver`. Every `selector` is CSS."""

    def __init__(self, driver):
        self.driver = driver
        self.evaluate = driver.execute_script

    def open_page(self, path, width=1280):
        """Load the file `path` into a viewport of `width` pixels."""
        self.driver.get("about:blank")  # A reload would restore the previous test's form values.
        viewport = {"width": width, "height": 800}
        self.driver.browsing_context.set_viewport(context=self.driver.current_window_handle, viewport=viewport)
        self.driver.get(path.as_uri())

    def find_element(self, selector):
        return self.driver.find_element(By.CSS_SELECTOR, selector)

    def find_elements(self, selector):
        return self.driver.find_elements(By.CSS_SELECTOR, selector)

    def get_texts(self, selector):
        """Return the text of each visible match of `selector`."""
        script = "return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility())"
        return self.evaluate(script + ".map(e => e.innerText.trim())", selector)

    def get_bounds(self, element):
        """Return the rectangle of `element` in the viewport."""
        return self.evaluate("return arguments[0].getBoundingClientRect().toJSON()", element)

    def scroll_to(self, element):
        """Centre `element`, clear of the sticky bar, and return it."""
        self.evaluate("arguments[0].scrollIntoView({block: 'center'})", element)
        return element

    def find_heading(self, table_selector, text):
        """Return the control that sorts the table by the column headed `text`."""
        headings = self.find_elements(f"{table_selector} th > *")
        return self.scroll_to(headings[self.get_texts(f"{table_selector} th").index(text)])

    def select_contents(self, selector):
        self.evaluate("getSelection().selectAllChildren(document.querySelector(arguments[0]))", selector)

    def copy_selection(self):
        """Copy and paste the selection with the keyboard, and return its cells, row by row."""
        ActionChains(self.driver).key_down(Keys.CONTROL).send_keys("c").key_up(Keys.CONTROL).perform()
        textarea = self.evaluate("return document.body.appendChild(document.createElement('textarea'))")
        textarea.send_keys(Keys.CONTROL, "v")
        return [line.split("\t") for line in textarea.get_property("value").strip().splitlines()]

    def wait_until(self, condition):
        WebDriverWait(self.driver, TIMEOUT_SECONDS, poll_frequency=0.05).until(lambda _: condition())
