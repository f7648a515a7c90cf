# shellcheck shell=sh
#
# Runs each step once, in order. muster counts the system as installed once their folder is gone,
# and as failed while that holds the file `failed`.

steps=/etc/muster/first-boot
log=/var/log/muster-first-boot.log
export HOME=/root
read -r MUSTER_MACHINE </etc/hostname
export MUSTER_MACHINE

(umask 077 && : >>$log)
rm -f $steps/failed
for step in "$steps"/[0-9]*; do
    [ -f "$step" ] || continue
    echo "muster: running ${step##*/}" >>$log
    # Out of the list while it runs, or a step that reboots would do so for ever.
    mv "$step" $steps/running && sync
    if [ "$(head -c 2 $steps/running)" = '#!' ]; then $steps/running; else sh -e $steps/running; fi </dev/null >>$log 2>&1
    status=$?
    if [ $status != 0 ]; then
        mv $steps/running "$step"
        echo "$step ended with status $status" >$steps/failed
        exit 1
    fi
done
rm -rf $steps
