# shellcheck shell=bash
# The two servers that replicas can share, and a load balancer to put them behind. The distribution's release fixes nginx's version.
conda_env valkey valkey-server=9.1.0
conda_env redis redis-server=8.8.0
apt_install nginx
export VALKEY_SERVER=${tools:?}/valkey/bin/valkey-server
export REDIS_SERVER=${tools:?}/redis/bin/redis-server
export NGINX=/usr/sbin/nginx
