# shellcheck shell=sh
# Puts a control plane's certificates into the cluster, encrypted with the key in the settings on standard input.
PATH=$PATH:/usr/local/bin:/usr/local/sbin:/opt/bin
# kubeadm talks only to the cluster, and would copy a proxy into the static pods.
unset http_proxy https_proxy no_proxy HTTP_PROXY HTTPS_PROXY NO_PROXY
settings=$(mktemp /run/muster-certs.XXXXXX) || exit
trap 'rm -f "$settings"' EXIT
tr '\t' '\n' >"$settings"
kubeadm init phase upload-certs --upload-certs --skip-certificate-key-print --config "$settings"
