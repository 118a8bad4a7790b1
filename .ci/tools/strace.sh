# shellcheck shell=bash
# Makes system calls fail, for tests/tests/all/faults. The distribution's release fixes its version.
command -v strace >/dev/null || apt_install strace
