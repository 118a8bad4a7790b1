# shellcheck shell=bash
# The store that replicas share, and a load balancer to put them behind. The distribution's release fixes nginx's version.
conda_env valkey valkey-server=9.1.0
apt_install nginx
export VALKEY_SERVER=${tools:?}/valkey/bin/valkey-server
export NGINX=/usr/sbin/nginx
