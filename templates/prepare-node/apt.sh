# shellcheck shell=sh
# shellcheck disable=SC2153,SC2154 # muster sets the upper-case names, and main.sh the shared ones.
#
# Debian and Ubuntu.

export DEBIAN_FRONTEND=noninteractive NEEDRESTART_SUSPEND=1
apt_has_lists=

# A new system's first boot often has an unattended upgrade under way.
run_apt() {
    apt-get -qy -o DPkg::Lock::Timeout=600 -o Acquire::Retries=2 -o Dpkg::Use-Pty=0 -o Dpkg::Options::=--force-confold "$@"
}

# apt waits for dpkg's lock, but not for that of its lists.
apt_update() {
    last=$(($(seconds_spent) + 600))
    until run_apt update "$@" 2>"$MUSTER_SCRATCH/said"; do
        if ! grep -q 'Could not get lock' "$MUSTER_SCRATCH/said" || [ "$(seconds_spent)" -ge "$last" ]; then
            cat "$MUSTER_SCRATCH/said"
            return 1
        fi
        sleep 2
    done
    cat "$MUSTER_SCRATCH/said"
}

apt_install() {
    # A repository that is out of reach may not be needed.
    [ -n "$apt_has_lists" ] || apt_update || true
    apt_has_lists=yes
    run_apt install --no-install-recommends "$@"
}

apt_recover() {
    dpkg --force-confold --configure --pending || apt_install --fix-broken ||
        fail "an interrupted install has left dpkg stuck; mend it as it says above, and resume"
}

apt_add_kubernetes() {
    if [ "${PACKAGE_SOURCE#https:}" != "$PACKAGE_SOURCE" ] && [ ! -s /etc/ssl/certs/ca-certificates.crt ]; then
        apt_install ca-certificates || fail "cannot install ca-certificates; add it to the image"
    fi
    apt_has_lists=
    # apt refuses a repository that is listed twice with different keys.
    rm -f "$APT_SOURCES_FILE"
    if grep -hsv '^[[:space:]]*#' /etc/apt/sources.list /etc/apt/sources.list.d/*.list /etc/apt/sources.list.d/*.sources |
        grep -qF "$PACKAGE_SOURCE/deb"; then
        return 0
    fi
    if [ -z "$PACKAGE_KEY" ]; then
        # It needs no curl, and takes apt's proxy.
        /usr/lib/apt/apt-helper -o APT::Sandbox::User=root download-file "$APT_KEY_URL" "$MUSTER_SCRATCH/key" ||
            cannot_read_repository "$APT_KEY_URL" "a \`package_mirror\`"
        PACKAGE_KEY=$(cat "$MUSTER_SCRATCH/key")
    fi
    put 644 "$APT_KEY_FILE" "$PACKAGE_KEY"
    put "$SOURCES_MODE" "$APT_SOURCES_FILE" "$APT_SOURCES"
    apt_update -o APT::Update::Error-Mode=any -o APT::Get::List-Cleanup=0 \
        -o Dir::Etc::SourceList="$APT_SOURCES_FILE" -o Dir::Etc::SourceParts=- && return 0
    # It would fail every later `apt-get update`.
    rm "$APT_SOURCES_FILE"
    cannot_read_repository "$PACKAGE_SOURCE/deb, or its signature is refused" "the right \`package_mirror\` and \`package_key\`"
}

apt_install_containerd() {
    apt_install containerd || fail "cannot install containerd; give the machine its distribution's repositories, or add it to the image"
}

apt_hold() {
    # shellcheck disable=SC2086 # One word for each.
    loose=$(dpkg-query -Wf '${Package} ${Status}\n' $PROGRAMS 2>/dev/null | awk '/ install ok installed$/ { printf " %s", $1 }')
    [ -n "$loose" ] || return 0
    # shellcheck disable=SC2086
    apt-mark hold $loose >/dev/null || fail "cannot hold$loose; resume once no other apt runs"
    changed "held$loose"
}
