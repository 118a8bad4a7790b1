// Run by tests/tests/all/page/browser.rs, against a server that has a token.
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

    for (const [typed, message] of [
      ["", "Enter the token."],
      ["not-the-token", "The server refused that token."],
      ["   ", "Enter the token."],
      ["nor-this", "The server refused that token too (2 tries)."],
      ["s\u00e9same", "A token has only printable ASCII."],
    ]) {
      await page.keyboard.type(`${typed}\n`);
      await page.getByText(message).waitFor();
    }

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
