// Run by tests/tests/page/browser.rs, against a server that has a token.
import assert from "node:assert/strict";
import { after, test } from "node:test";
import { launch, setting, visit } from "./chromium.mjs";

const browser = await launch();
after(() => browser.close());

test("the page asks for the token, and sends it in its header alone", () =>
  visit(browser, {}, async (page) => {
    const token = setting("PROMPT_HOST_TOKEN");
    assert.equal((await page.goto("/")).status(), 401);
    await page.getByLabel("Token").waitFor();
    assert.equal(await page.locator("main").isVisible(), false);

    await page.keyboard.type("not-the-token\n");
    await page.getByText("The server refused that token.").waitFor();

    const previewing = page.waitForRequest("**/api/preview");
    await page.keyboard.type(`${token}\n`);
    assert.equal((await previewing).headers()["x-prompt-host-token"], token);
    await page.locator("#identity-core").waitFor();
    assert.equal(await page.evaluate(() => document.activeElement.name), "model");

    await page.reload();
    await page.locator("#identity-core").waitFor();
    const lasting = [page.url(), await page.context().storageState()];
    assert.ok(!JSON.stringify(lasting).includes(token));
  }));
