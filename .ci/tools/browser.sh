# shellcheck shell=bash
# Chromium, and the Playwright that drives it in tests/browser.
apt_install chromium
npm install --silent --no-package-lock --prefix "${tools:?}/browser" playwright-core@1.64.1
export PLAYWRIGHT_CORE=$tools/browser/node_modules/playwright-core
