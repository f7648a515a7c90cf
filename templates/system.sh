# shellcheck shell=sh
# shellcheck disable=SC3043 # Every shell that an installer ships has `local`.
# shellcheck disable=SC2153,SC2154 # runtime.sh and the order set the upper-case names.
#
# Makes the system that is mounted at $ROOT the machine's own, whichever installer wrote it.
# It runs under `set -e`. The order defines system_files, system_accounts, own_files and post_scripts.

# --- Files

# Prints where a path of the system is, following links as the installed system would:
# neither an absolute link nor ".." leads out of $ROOT.
system_path() {
    local rest="$1/" resolved='' name target links=0
    while [ -n "$rest" ]; do
        name=${rest%%/*} rest=${rest#*/}
        if [ "$name" = .. ]; then
            resolved=${resolved%/*}
        elif [ -L "$ROOT$resolved/$name" ]; then
            [ $((links += 1)) -le 40 ] || fail "$1 leads into a loop of links in the system"
            target=$(readlink "$ROOT$resolved/$name")
            case $target in /*) resolved= ;; esac
            rest=$target/$rest
        elif [ "${name:-.}" != . ]; then
            resolved=$resolved/$name
        fi
    done
    printf '%s\n' "$ROOT$resolved"
}

system_has() {
    [ -e "$(system_path "$1")" ]
}

service_is_enabled() {
    local link
    for link in "$(system_path /etc/systemd/system)"/*.wants/"$1.service" \
        "$(system_path /usr/lib/systemd/system)"/*.wants/"$1.service" \
        "$(system_path /etc/runlevels)"/*/"$1" "$(system_path /etc/rcS.d)"/S??"$1"; do
        [ ! -L "$link" ] || return 0
    done
    return 1
}

has_layer() {
    case " always $LAYERS " in *" $1 "*) ;; *) return 1 ;; esac
}

# system_bytes LAYER MODE PATH FORMAT [ARGUMENT]. A link at PATH itself is replaced, not followed.
system_bytes() {
    local mode="$2" path="$3" directory file
    has_layer "$1" || return 0
    shift 3
    directory=$(system_path "${path%/*}")
    file=$directory/${path##*/}
    # shellcheck disable=SC2059 # Its octal escapes are how an order holds any byte.
    { mkdir -p "$directory" && rm -f "$file" && printf "$@" >"$file" && chmod "$mode" "$file"; } ||
        fail "cannot write $path in the installed system"
    case $path in */.ssh/*) chmod 700 "$directory" ;; esac
}

# system_file LAYER MODE PATH CONTENT
system_file() {
    system_bytes "$1" "$2" "$3" %s "$4"
}

# system_append LAYER MODE PATH CONTENT. MODE is for a file that is not there yet.
system_append() {
    has_layer "$1" || return 0
    if system_has "$3"; then printf '\n%s' "$4" >>"$(system_path "$3")"; else system_file "$@"; fi
}

# system_owner OWNER MODE PATH. chown takes the set-id bits away.
system_owner() {
    { in_system chown "$1" "$3" && in_system chmod "$2" "$3"; } || fail "cannot give $3 to $1"
}

# edit_file PATH SED_SCRIPT
edit_file() {
    local file
    file=$(system_path "$1")
    sed "$2" "$file" >"$RUN/edited" && cat "$RUN/edited" >"$file"
}

# --- The system's own programs

# lend PATH: mounts ours over the system's, until leave_system.
lend() {
    local target
    target=$(system_path "$1")
    mount -o bind "$1" "$target" || fail "cannot mount $1 in the installed system"
    printf '%s\n' "$target" >>"$RUN/lent-mounts"
}

# A copy, not a mount: a file or a script may put the system's own in its place.
lend_resolvers() {
    local file="$ROOT/etc/resolv.conf"
    [ -e /etc/resolv.conf ] || return 0
    { echo "# The installer's, while muster configures this system." && cat /etc/resolv.conf; } >"$RUN/lent-resolvers"
    if [ -e "$file" ] || [ -L "$file" ]; then mv "$file" "$file.kept"; fi
    cp "$RUN/lent-resolvers" "$file"
}

return_resolvers() {
    local file="$ROOT/etc/resolv.conf"
    [ -e "$RUN/lent-resolvers" ] || return 0
    if [ ! -L "$file" ] && [ "$(cat "$file" 2>/dev/null)" = "$(cat "$RUN/lent-resolvers")" ]; then
        rm "$file"
        if [ -e "$file.kept" ] || [ -L "$file.kept" ]; then mv "$file.kept" "$file"; fi
    fi
    rm -f "$file.kept" "$RUN/lent-resolvers"
}

enter_system() {
    [ ! -e "$RUN/lent-mounts" ] || return 0
    : >"$RUN/lent-mounts"
    [ -e "$ROOT/proc/self" ] || lend /proc
    [ -e "$ROOT/sys/block" ] || lend /sys
    [ -e "$ROOT/dev/$DISK_NAME" ] || lend /dev
    lend_resolvers
}

leave_system() {
    local path
    touch "$RUN/lent-mounts" "$RUN/lent-files"
    return_resolvers
    # A script may have left a process behind.
    while IFS= read -r path; do umount "$path" || umount -l "$path"; done <"$RUN/lent-mounts"
    while IFS= read -r path; do rm -f "$path"; done <"$RUN/lent-files"
    rm -f "$RUN/lent-mounts" "$RUN/lent-files"
}

# Nothing of the installer's environment goes along: debian-installer's would tie debconf to it.
in_system() {
    enter_system
    [ -z "$PROXY_URL" ] ||
        set -- "http_proxy=$PROXY_URL" "https_proxy=$PROXY_URL" "no_proxy=$NO_PROXY_HOSTS" "$@"
    chroot "$ROOT" /usr/bin/env -i HOME=/root PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
        DEBIAN_FRONTEND=noninteractive SYSTEMD_OFFLINE=1 "MUSTER_MACHINE=$MACHINE_NAME" "$@" 4>&-
}

# --- Hooks

# Prints the layer whose network files the system gets, if any.
network_layer() {
    if { system_has /usr/bin/cloud-init || system_has /usr/local/bin/cloud-init; } &&
        ! system_has /etc/cloud/cloud-init.disabled; then
        echo cloud-init
    elif service_is_enabled systemd-networkd; then
        echo networkd
    elif service_is_enabled NetworkManager; then
        echo network-manager
    elif service_is_enabled networking; then
        echo ifupdown
    fi
}

# make_host_keys DIRECTORY
make_host_keys() {
    in_system ssh-keygen -A </dev/null || fail "the installed system cannot make its SSH host keys; it needs OpenSSH's server"
}

# A distribution's installer has seen to these two.
install_packages() {
    :
}

add_kernel_args() {
    :
}

# Before and after all else, for an installer's own peculiarities.
before_configuring() {
    :
}

after_configuring() {
    :
}

# --- Settings

set_time_zone() {
    [ -n "$TIME_ZONE" ] || return 0
    system_has "/usr/share/zoneinfo/$TIME_ZONE" || fail "the system has no time zone $TIME_ZONE; add tzdata to \`packages\`"
    ln -sf "../usr/share/zoneinfo/$TIME_ZONE" "$(system_path /etc)/localtime"
    ! system_has /etc/timezone || echo "$TIME_ZONE" >"$(system_path /etc/timezone)"
}

# On Debian a locale is compiled only when asked for.
compile_locale() {
    { [ -n "$SYSTEM_LANGUAGE" ] && system_has /etc/locale.gen; } || return 0
    ! grep -q "^$SYSTEM_LANGUAGE " "$(system_path /etc/locale.gen)" || return 0
    system_append always 0644 /etc/locale.gen "$SYSTEM_LANGUAGE $(echo "${SYSTEM_LANGUAGE#*.}" | cut -d @ -f 1)
"
    in_system locale-gen </dev/null || fail "cannot compile the locale $SYSTEM_LANGUAGE"
}

# timesyncd has its own file among system_files.
point_chrony() {
    local path server
    [ -n "$NTP_SERVERS" ] || return 0
    for path in /etc/chrony.conf /etc/chrony/chrony.conf; do
        system_has $path || continue
        edit_file $path 's/^\(pool\|server\) /#&/'
        for server in $NTP_SERVERS; do echo "server $server iburst"; done >>"$(system_path $path)"
    done
}

# Before version 2, containerd reads certs.d only if told to.
point_containerd() {
    local path=/etc/containerd/config.toml
    { [ "$HAS_MIRRORS" = yes ] && system_has $path; } || return 0
    edit_file $path '/\.registry\]/,/config_path/s|config_path = ["'\'']["'\'']|config_path = "/etc/containerd/certs.d"|'
    if grep -q '^version *= *2' "$(system_path $path)" && ! grep -q '\.registry' "$(system_path $path)"; then
        printf '\n%s\n' '[plugins."io.containerd.grpc.v1.cri".registry]' '  config_path = "/etc/containerd/certs.d"' \
            >>"$(system_path $path)"
    fi
}

trust_certificates() {
    [ -n "$CA_CERTIFICATES" ] || return 0
    if has_layer apt; then in_system update-ca-certificates; else in_system update-ca-trust; fi </dev/null ||
        fail "the system cannot take \`ca_certificates\`; it needs the package ca-certificates"
}

# For the installer itself, which may lack the tools that rebuild these bundles.
trust_certificates_here() {
    local bundle
    [ -n "$CA_CERTIFICATES" ] || return 0
    for bundle in /etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem /etc/ssl/certs/ca-certificates.crt; do
        [ ! -e $bundle ] || printf '\n%s' "$CA_CERTIFICATES" >>$bundle
    done
    if [ -d /etc/pki/ca-trust/source/anchors ] && have update-ca-trust; then
        printf %s "$CA_CERTIFICATES" >/etc/pki/ca-trust/source/anchors/muster.crt
        update-ca-trust || true
    fi
}

# --- Accounts and scripts

# set_password NAME HASH
set_password() {
    [ -z "$2" ] || printf '%s:%s\n' "$1" "$2" | in_system chpasswd -e || fail "cannot set the password of $1"
}

# system_account NAME HASH SHELL GROUPS KEYS. The installer may have made it already.
system_account() {
    local name="$1" group home
    ! grep -qE "^$name:[^:]*:[0-9]{1,3}:" "$(system_path /etc/passwd)" ||
        fail "$name is one of the system's own accounts; give the user another name"
    if ! grep -q "^$name:" "$(system_path /etc/passwd)"; then
        # Ubuntu has a group `admin`, and useradd will not make a user beside it unasked.
        { in_system groupadd -f "$name" && in_system useradd -m -g "$name" "$name"; } || fail "cannot add the user $name"
        [ -n "$3" ] || ! system_has /bin/bash || in_system usermod -s /bin/bash "$name"
    fi
    [ -z "$3" ] || in_system usermod -s "$3" "$name"
    for group in $4; do
        { in_system groupadd -f "$group" && in_system usermod -a -G "$group" "$name"; } ||
            fail "cannot put $name into the group $group"
    done
    set_password "$name" "$2"
    [ -n "$5" ] || return 0
    home=$(grep "^$name:" "$(system_path /etc/passwd)" | cut -d : -f 6)
    system_file always 0600 "$home/.ssh/authorized_keys" "$5"
    in_system chown -R "$name:" "$home/.ssh"
}

# post_script NAME TEXT
post_script() {
    local path=/root/.muster-script status=0
    step post-script "running the script $1"
    system_file always 0700 $path "$2"
    case $2 in '#!'*) in_system $path ;; *) in_system /bin/sh -e $path ;; esac </dev/null || status=$?
    rm -f "$(system_path $path)"
    [ $status = 0 ] || fail "the script $1 ended with status $status"
}

# Last, since a file or a script may have replaced what muster needs to log in.
admit_muster() {
    local key
    grep -qsxF -e "$AUTHORIZED_KEYS" "$(system_path /root/.ssh/authorized_keys)" ||
        system_append always 0600 /root/.ssh/authorized_keys "$AUTHORIZED_KEYS
"
    chown 0:0 "$(system_path /root/.ssh)" "$(system_path /root/.ssh/authorized_keys)"
    chmod go-w "$(system_path /root/.ssh)" "$(system_path /root/.ssh/authorized_keys)"
    for key in "$(system_path /etc/ssh)"/ssh_host_*_key.pub; do
        [ ! -f "$key" ] || cut -d ' ' -f 1,2 "$key"
    done >"$INSTALLED_HOST_KEYS"
}

configure_system() {
    LAYERS=$(network_layer)
    note "network settings: ${LAYERS:-left as they are}"
    ! system_has /usr/bin/apt-get || LAYERS="$LAYERS apt"
    ! system_has /etc/dnf || has_layer apt || LAYERS="$LAYERS dnf"
    before_configuring
    system_files
    trust_certificates
    install_packages
    echo configure >"$RUN/step"
    mkdir -p "$(system_path /etc/ssh)"
    rm -f "$(system_path /etc/ssh)"/ssh_host_*key*
    make_host_keys "$(system_path /etc/ssh)"
    set_time_zone
    compile_locale
    point_chrony
    point_containerd
    add_kernel_args
    system_accounts
    own_files
    post_scripts
    echo configure >"$RUN/step"
    admit_muster
    after_configuring
    leave_system
}

# After a distribution's installer.
finish_system() {
    step configure "writing the machine's own files"
    configure_system
    if [ "$(firmware_kind)" = uefi ]; then
        step boot-loader "checking the UEFI boot loader"
        [ ! -d "$ROOT/boot/efi/EFI" ] || provide_fallback_loader "$ROOT/boot/efi"
        restore_boot_order
    fi
    step stamp "stamping the disk"
    stamp_disk
    sync
}
