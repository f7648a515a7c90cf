# shellcheck shell=sh
# shellcheck disable=SC2153,SC2154 # muster sets the upper-case names, and main.sh the shared ones.
#
# containerd is judged by the settings that it says it has. If one is wrong, they all become its file, with that one mended.

config=/etc/containerd/config.toml
effective=$MUSTER_SCRATCH/effective.toml
plugins=/opt/cni/bin

read_containerd() {
    case $(containerd --version) in
    *' 1.'* | *' v1.'*)
        cri='plugins."io.containerd.grpc.v1.cri"' images=$cri sandbox_section=$cri sandbox_key=sandbox_image
        containerd config dump
        ;;
    *)
        cri='plugins."io.containerd.cri.v1.runtime"' images='plugins."io.containerd.cri.v1.images"'
        sandbox_section=$images.pinned_images sandbox_key=sandbox
        # The `dump` of 2.0 leaves out what a file of version 2 says.
        containerd config migrate
        ;;
    esac >"$effective" 2>"$MUSTER_SCRATCH/said"
}

# Versions differ in their quotes.
# shellcheck disable=SC2016 # For awk.
find_section='function bare(text) { gsub(/[][ "\047]/, "", text); return text }
    BEGIN { inside = section == "" }
    /^ *\[/ { inside = bare($0) == bare(section) }'

# setting SECTION KEY: without quotes, and a list as words.
setting() {
    awk -v section="$1" -v key="$2" "$find_section"'
        inside && $1 == key { sub(/^[^=]*=/, ""); value = bare($0); gsub(",", " ", value); print value }' "$effective"
}

# want SECTION KEY TOML_VALUE
want() {
    [ "$(setting "$1" "$2")" != "$(echo "$3" | tr -d '[]"')" ] || return 0
    awk -v section="$1" -v key="$2" -v value="$3" "$find_section"'
        inside && $1 == key { next }
        { print }
        inside && /^ *\[/ { sub(/\[.*/, ""); print $0 "  " key " = " value; found = 1 }
        END { if (!found) print "\n[" section "]\n  " key " = " value }' "$effective" >"$effective.new"
    mv "$effective.new" "$effective"
    mended="$mended $2"
}

runc_section() { echo "$cri.containerd.runtimes.$(setting "$cri.containerd" default_runtime_name)"; }

containerd_driver() {
    read_containerd || true
    if [ "$(setting "$(runc_section).options" SystemdCgroup)" = true ]; then echo systemd; else echo cgroupfs; fi
}

containerd_has_image() { ctr --namespace k8s.io images list --quiet 2>/dev/null | grep -qxF "$1"; }

containerd_serves_kubelet() {
    ctr plugins list | awk '$1 == "io.containerd.grpc.v1" && $2 == "cri" && $NF == "ok" { found = 1 } END { exit !found }'
}

# Network plugins install themselves into /opt/cni/bin, and Debian's and Fedora's containerd look elsewhere.
want_plugin_folder() {
    folders=$(setting "$cri.cni" bin_dir)
    [ -n "$folders" ] || folders=$(setting "$cri.cni" bin_dirs)
    for folder in $folders; do
        if [ ! -e $plugins ] && [ -x "$folder/loopback" ]; then
            mkdir -p "${plugins%/*}" && ln -sfn "$folder" $plugins
            changed "linked $plugins to $folder"
        fi
        [ "$(readlink -m "$folder")" != "$(readlink -m $plugins)" ] || return 0
    done
    mkdir -p $plugins
    for folder in $folders; do
        for plugin in "$folder"/*; do
            [ ! -e "$plugin" ] || [ -e "$plugins/${plugin##*/}" ] || ln -sf "$plugin" $plugins/
        done
    done
    if grep -q '^ *bin_dirs' "$effective"; then
        want "$cri.cni" bin_dir '""'
        want "$cri.cni" bin_dirs "[\"$plugins\"]"
    else
        want "$cri.cni" bin_dir "\"$plugins\""
    fi
}

# Sets `mended` to the keys that it has had to change in $effective.
want_settings() {
    mended=
    if [ "$CGROUP_DRIVER" = systemd ]; then
        want "$(runc_section).options" SystemdCgroup true
    elif [ "$(setting "$(runc_section).options" SystemdCgroup)" = true ]; then
        want "$(runc_section).options" SystemdCgroup false
    fi
    want "$sandbox_section" "$sandbox_key" "\"$sandbox\""
    want_plugin_folder
    [ -z "$HAS_REGISTRY_MIRRORS" ] || want_registry_folder
}

want_registry_folder() {
    # The second is the default of 2.2.0 and 2.2.1, which take it for one folder.
    case $(setting "$images.registry" config_path) in '' | /etc/containerd/certs.d:/etc/docker/certs.d) ;; *) return 0 ;; esac
    ! grep -q '^ *\[.*\.registry\.mirrors\.' "$effective" ||
        fail "containerd takes either the \`registry.mirrors\` in $config or the profile's \`registry_mirrors\`; remove one"
    want "$images.registry" config_path '"/etc/containerd/certs.d"'
}

keep_original() {
    touch "$stale"
    [ ! -e $config ] || [ -e $config.before-muster ] || cp -p $config $config.before-muster
}

# Docker's package has it disabled.
enable_cri() {
    names='(io\.containerd\.grpc\.v1\.)?cri|io\.containerd\.cri\.v1\.[a-z]+'
    setting '' disabled_plugins | tr ' ' '\n' | grep -qxE "$names" || return 0
    keep_original
    sed -i --follow-symlinks -E "/plugins\\./!s/[\"']($names)[\"'] *,?//g" $config
    if ! read_containerd || setting '' disabled_plugins | tr ' ' '\n' | grep -qxE "$names"; then
        fail "containerd's CRI plugin stays disabled; remove it from \`disabled_plugins\` in $config and what that imports"
    fi
    changed "enabled containerd's CRI plugin"
}

configure_containerd() {
    read_containerd || fail "containerd cannot read $config; mend or remove it: $(cat "$MUSTER_SCRATCH/said")"
    enable_cri
    sandbox=$(sandbox_image "$(setting "$sandbox_section" "$sandbox_key")")
    want_settings
    [ -n "$mended" ] || return 0
    keep_original
    keys=$mended former=$(cat $config 2>/dev/null) || true
    # containerd lists the files that it has read, in place of the patterns that found them.
    imports=$(printf '%s\n' "$former" | awk '/^ *imports *=/, /\]/')
    # It may hold a registry's password.
    put 600 $config "$(printf '%s\n' "$imports" && sed '/^imports *=/d' "$effective")"
    if ! read_containerd || { want_settings && [ -n "$mended" ]; }; then
        put 600 $config "$former"
        cat "$MUSTER_SCRATCH/said"
        fail "containerd does not take$mended from $config; set that in the file that it imports, or bring it to \`version = 2\`"
    fi
    changed "set$keys in $config"
}
