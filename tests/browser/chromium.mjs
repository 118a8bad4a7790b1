// Opens the page in the Chromium on PATH. .ci/tools/browser.sh installs both tools.
import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createRequire } from "node:module";

export function setting(name) {
  return process.env[name] ?? assert.fail(`${name} is not set`);
}

export function launch() {
  const { chromium } = createRequire(import.meta.url)(setting("PLAYWRIGHT_CORE"));
  return chromium.launch({
    executablePath: execFileSync("which", ["chromium"], { encoding: "utf8" }).trim(),
    args: [
      "--disable-gpu",
      "--disable-lcd-text",
      "--disable-quic",
      "--disable-background-networking",
    ],
  });
}

/** Runs `use` on a fresh page. Any script error, policy breach or outside request fails it. */
export async function visit(browser, options, use) {
  const baseURL = options.baseURL ?? setting("PAGE_URL");
  const viewport = { width: 1440, height: 900 };
  const page = await browser.newPage({ baseURL, viewport, ...options });
  const faults = [];
  page.setDefaultTimeout(90_000);
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => {
    // Chromium logs each 4xx answer, and some tests ask for one.
    const isStatus = message.text().startsWith("Failed to load resource");
    if (message.type() === "error" && !isStatus) faults.push(message.text());
  });
  await page.route(
    (url) => url.origin !== baseURL,
    (route) => {
      faults.push(`a request left the origin: ${route.request().url()}`);
      return route.abort();
    },
  );
  try {
    await use(page);
  } finally {
    await page.close();
    assert.deepEqual(faults, []);
  }
}

export const shows = (page, selector, text) =>
  page.locator(selector).getByText(text).first().waitFor();
export const gone = (page, selector) => page.locator(selector).waitFor({ state: "detached" });
export const texts = (page, selector) => page.locator(selector).allTextContents();
export const focused = (page) =>
  page.evaluate(() => document.activeElement.id || document.activeElement.name);
export const style = (page, selector, property) =>
  page.locator(selector).evaluate((element, name) => getComputedStyle(element)[name], property);

/** Waits, since on a busy machine a late poll dims the page for a moment. */
export const isDimmed = (page, selector, wanted = true) =>
  page.waitForFunction(
    ([it, dim]) => getComputedStyle(document.querySelector(it)).opacity < 1 === dim,
    [selector, wanted],
  );

/** What a narrow screen cuts off, or pushes past its edge. Only the chart may scroll sideways. */
export const clipped = (page) =>
  page.evaluate(() => {
    const all = [...document.querySelectorAll("body *:not(input, #turns, #turns *)")];
    const isClipped = (element) =>
      element.getBoundingClientRect().right > innerWidth ||
      (getComputedStyle(element).overflowX !== "visible" &&
        element.scrollWidth > element.clientWidth + 1);
    return all.filter(isClipped).map((element) => element.outerHTML.slice(0, 80));
  });
