#!/bin/sh
# Serves a trunk and one of its two VLANs, and prints the address that a client gets on each.
set -eu
ip netns add lab
ip netns add client
ip -n lab link add name near type veth peer name far netns client
ip -n lab address add 10.0.1.1/24 dev near
ip -n lab link set near up
ip -n client link set far up
for id in 5 6; do
    ip -n lab link add link near name near.$id up type vlan id $id
    ip -n lab address add 10.0.$id.1/24 dev near.$id
    ip -n client link add link far name far.$id up type vlan id $id
done
mkdir -p /etc/muster
cat >/etc/muster/muster.toml <<END
network.untagged = { interface = "near", range = "10.0.1.100-10.0.1.199" }
network.tagged = { interface = "near.5", range = "10.0.5.100-10.0.5.199" }
END
ip netns exec lab muster serve >/tmp/log 2>&1 </dev/null &
timeout 120 sh -c 'until muster networks; do sleep 1; done' >/dev/null 2>&1
for link in far far.5 far.6; do
    said=$(ip netns exec client busybox udhcpc -fqn -t 5 -s /bin/true -i $link 2>&1) || said="lease of none "
    echo "$link $(echo "$said" | sed -n 's/.*lease of \([^ ]*\) .*/\1/p')"
done
! grep "another DHCP server" /tmp/log
