<?xml version="1.0" encoding="utf-8"?>
<service>
  <short>muster</short>
  <description>Netboot by muster: DNS, DHCP, TFTP, proxyDHCP, the boot port, and the load balancer's port for Kubernetes' API. Allow it only in the zone of the provisioning network.</description>
  <port protocol="udp" port="53"/>
  <port protocol="tcp" port="53"/>
  <port protocol="udp" port="67"/>
  <port protocol="udp" port="69"/>
  <port protocol="udp" port="4011"/>
  <port protocol="tcp" port="6443"/>
  <port protocol="tcp" port="8888"/>
  <helper name="tftp"/>
</service>
