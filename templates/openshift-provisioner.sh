# shellcheck shell=sh
# shellcheck disable=SC2154 # muster sets FOLDER and INSTALLER before this, and calls the functions after it.
#
# openshift-install on a provisioner. It outlives the login, and is started once for a folder.
set -eu
umask 077
FOLDER=$HOME/$FOLDER

# put PATH BASE64
put() {
    mkdir -p "$(dirname "$FOLDER/$1")"
    printf %s "$2" | base64 -d >"$FOLDER/$1"
}

installer() {
    "$INSTALLER" "$@" --dir "$FOLDER" </dev/null
}

is_running() {
    [ ! -e "$FOLDER/exit" ] && [ "$(cat "$FOLDER/launched/boot")" = "$(cat /proc/sys/kernel/random/boot_id)" ]
}

launch() {
    mkdir "$FOLDER/launched" 2>/dev/null || return 0
    cat /proc/sys/kernel/random/boot_id >"$FOLDER/launched/boot"
    # shellcheck disable=SC2016 # The inner shell expands these.
    setsid sh -c 'echo $$ >"$1/launched/group"; "$0" create cluster --dir "$1"; echo $? >"$1/exit.new"; mv "$1/exit.new" "$1/exit"' \
        "$INSTALLER" "$FOLDER" </dev/null >"$FOLDER/log" 2>&1 &
}

report() {
    [ -d "$FOLDER/launched" ] || return 0
    tail -n 20 "$FOLDER/log" 2>/dev/null | cut -c 1-2000 | sed 's/^/log: /'
    for name in kubeconfig kubeadmin-password; do
        printf '\n%s=%s\n' $name "$(base64 "$FOLDER/auth/$name" 2>/dev/null | tr -d '\n')"
    done
    if is_running; then echo end=; else echo "end=$(cat "$FOLDER/exit" 2>/dev/null || echo restart)"; fi
}

# On this platform, `destroy cluster` removes only the bootstrap VM's storage. `destroy bootstrap` fails if the VM is gone.
remove() {
    if [ -d "$FOLDER/launched" ]; then
        if is_running; then kill -- "-$(cat "$FOLDER/launched/group")" || true; fi
        if [ -e "$FOLDER/metadata.json" ]; then
            installer destroy bootstrap || true
            installer destroy cluster
        fi
    fi
    rm -rf "$FOLDER"
}
