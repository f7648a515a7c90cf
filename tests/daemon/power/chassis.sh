#!/bin/sh
# The computer behind ipmi_sim, which calls this as `FOLDER get power` or `FOLDER set WHAT VALUE`.
cd "$1" || exit 1
case "$2 $3" in
"get power") echo "power:$(cat power 2>/dev/null || echo 0)" ;;
"set power") echo "$4" >power ;;
"set shutdown") echo 0 >power ;;
esac
[ "$2" = get ] || echo "$3 $4" >>changes
