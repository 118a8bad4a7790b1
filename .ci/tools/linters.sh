# shellcheck shell=bash
apt_install shellcheck
conda_env actionlint actionlint=1.7
pip install -q ruff==0.17.8 mypy==2.5.0
npm install --silent --no-package-lock --prefix "${tools:?}/linters" @biomejs/biome@2.6.11 typescript@7.1.2
export PATH=$tools/linters/node_modules/.bin:$PATH:$tools/actionlint/bin
