#!/bin/sh
# A switched socket for `command:`. Its state, and how it misbehaves, are files in the folder $1.
cd "$1" || exit 1
name=$MUSTER_BMC_NAME
echo "$2" >>"$name.calls"
while [ -e "$name.hangs-$2" ]; do sleep 0.05; done
if [ -e "$name.fails-$2" ]; then
    echo "no $2 for $MUSTER_MACHINE with ${MUSTER_BMC_PASSWORD:-no password}" >&2
    exit "$(cat "$name.fails-$2")"
fi
case $2 in
status) cat "$name.state" 2>/dev/null || echo off ;;
on | off) [ -e "$name.lags-$2" ] && exit 0
    echo "$2" >"$name.new" && mv "$name.new" "$name.state" ;;
shutdown) [ -e "$name.deaf" ] || { echo off >"$name.new" && mv "$name.new" "$name.state"; } ;;
netboot | diskboot) ;;
*) exit 2 ;;
esac
