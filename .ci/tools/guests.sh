# shellcheck shell=bash
# The scaffolds' toolchains. Python's is at the version that it pins; JavaScript and TypeScript install their own.
pip install -q -r host/scaffold/python/requirements.txt
apt_install clang lld wasi-libc libclang-rt-dev-wasm32 clang-format
conda_env go go-nocgo=1.26.3
export PATH=${tools:?}/go/bin:$PATH
