# shellcheck shell=bash
# The Python scaffold's toolchain, at the version that it pins. The JavaScript one installs its own.
pip install -q -r host/scaffold/python/requirements.txt
