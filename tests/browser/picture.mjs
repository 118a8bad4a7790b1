// Takes docs/page.png. In examples/, start `host serve`. Then, with PLAYWRIGHT_CORE set as
// .ci/tools/browser.sh sets it: PAGE_URL=http://127.0.0.1:7878 node tests/browser/picture.mjs
// `optipng docs/page.png` then makes it smaller.
import { fileURLToPath } from "node:url";
import { launch, visit } from "./chromium.mjs";

const path = fileURLToPath(new URL("../../docs/page.png", import.meta.url));
const browser = await launch();
await visit(browser, { viewport: { width: 1440, height: 1128 } }, async (page) => {
  await page.goto("/?model=gpt-5.4&provider=openai&tools=read,exec,message&changes=on");
  await page.getByText("Live · generation").waitFor();
  await page.screenshot({ path });
});
await browser.close();
