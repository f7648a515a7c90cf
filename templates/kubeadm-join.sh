# shellcheck shell=sh
# Joins with the JoinConfiguration on standard input. It runs to its end even if muster goes away,
# and never twice at once.
PATH=$PATH:/usr/local/bin:/usr/local/sbin:/opt/bin
unfinished=/var/lib/muster-join.unfinished
log=/var/log/muster-join.log
trap '' HUP
settings=$(cat)
exec 9>/run/muster-join.lock
flock 9
if [ -e "$unfinished" ]; then
    # What our own failed join left behind would fail the next one's checks.
    kubeadm reset --force >"$log" 2>&1 9>&-
elif [ -e /etc/kubernetes/kubelet.conf ]; then
    exit 0
fi
touch "$unfinished"
file=$(mktemp /run/muster-join.XXXXXX) || exit
printf '%s\n' "$settings" >"$file"
kubeadm join --config "$file" >"$log" 2>&1 9>&-
status=$?
rm -f "$file"
[ "$status" != 0 ] || rm "$unfinished"
tail -n 30 "$log"
exit "$status"
