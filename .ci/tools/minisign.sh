# shellcheck shell=bash
# The stock signing tool, for the tests of `[trust]`. The distribution's release fixes its version.
command -v minisign >/dev/null || apt_install minisign
