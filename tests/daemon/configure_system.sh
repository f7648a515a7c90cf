# shellcheck shell=sh
# shellcheck disable=SC2034,SC2317 # The runtime reads these names.
#
# Runs the runtime's configure_system on the root that it is in, with a signed repository on loopback.

mount -t proc proc /proc
mkdir -p /target /run/muster
mount --bind / /target
(cd /srv/repository && busybox httpd -p 127.0.0.1:8080)
sed '$d' /runtime.sh >/functions.sh
# shellcheck source=/dev/null
. /functions.sh
# shellcheck source=/dev/null
. /order.sh
post_event() { :; }
ROOT=/target RUN=/run/muster WORK=/run/muster DISK_NAME=null LOG=/run/muster/log INSTALLED_HOST_KEYS=/host-keys
exec 4>/dev/null
trap 'cat /run/muster/cause 2>/dev/null || true' EXIT
configure_system
if grep ' /target/' /proc/mounts; then exit 1; fi
