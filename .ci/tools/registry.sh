# shellcheck shell=bash
# A real registry and another client of it, what the scaffolds' workflow calls, and strace to kill at each system call.
# The registry is unpacked and not installed, so that no service starts. The distribution's release fixes its version.
apt_install curl jq strace
conda_env oras oras=1.2.3
export ORAS=${tools:?}/oras/bin/oras
export DOCKER_REGISTRY=$tools/registry/usr/bin/docker-registry
if [ ! -x "$DOCKER_REGISTRY" ]; then
  mkdir -p "$tools/registry"
  (cd "$tools/registry" && rm -f ./*.deb && apt-get download -qq docker-registry && dpkg -x ./*.deb .)
fi
