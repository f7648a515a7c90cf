"""Drives the system `a` with sushy. Arguments: the certificate to trust, and the password."""
import sys

import sushy

URL = "https://127.0.0.1:8443/redfish/v1"
trusted, password = sys.argv[1:]

try:
    sushy.Sushy(URL, username="fence", password="wrong", verify=trusted).get_system_collection()
    sys.exit("a wrong password was taken")
except sushy.exceptions.AccessError:
    pass

root = sushy.Sushy(URL, username="fence", password=password, verify=trusted)
sessions = root.get_session_service().sessions
assert [session.username for session in sessions.get_members()] == ["fence"]
assert [system.identity for system in root.get_system_collection().get_members()] == ["a", "b"]

system = root.get_system("/redfish/v1/Systems/a")
assert system.power_state == sushy.PowerState.OFF
assert system.ethernet_interfaces.summary == dict.fromkeys(["52:54:00:00:00:01", "52:54:00:00:01:01"], sushy.State.ENABLED)
assert [manager.manager_type for manager in system.managers] == [sushy.ManagerType.SERVICE]

system.set_system_boot_options(sushy.BootSource.PXE, enabled=sushy.BootSourceOverrideEnabled.ONCE)
system.refresh()
assert system.boot.target == sushy.BootSource.PXE
system.reset_system(sushy.ResetType.ON)
system.refresh()
assert (system.power_state, system.boot.enabled) == (sushy.PowerState.ON, sushy.BootSourceOverrideEnabled.DISABLED)

# It logs in again by itself.
sessions.get_members()[0].delete()
system.reset_system(sushy.ResetType.GRACEFUL_SHUTDOWN)

basic = sushy.Sushy(URL, auth=sushy.auth.BasicAuth("fence", password), verify=trusted)
assert basic.get_system("/redfish/v1/Systems/a").power_state == sushy.PowerState.OFF
assert len(basic.get_session_service().sessions.members_identities) == 1
