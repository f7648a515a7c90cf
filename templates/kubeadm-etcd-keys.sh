# shellcheck shell=sh
# Prints what a client of a control plane's etcd needs, a file to a line.
for file in ca.crt healthcheck-client.crt healthcheck-client.key; do
    text=$(base64 "/etc/kubernetes/pki/etcd/$file") || exit
    printf '\n%s=%s\n' "$file" "$(printf '%s' "$text" | tr -d '\n')"
done
