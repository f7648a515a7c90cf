// Serves govmomi's simulator: vsphere MODEL PASSWORD.
//
// The models are "esxi", "vcenter" (one of everything) and "large" (two of everything). Each line of standard
// input is a command, and is answered with the state as a line of JSON:
//
//	state
//	add NAME MAC [NOTES]    somebody else's VM, which is off
//	template NAME
//	suspend NAME
//	maintain HOST
//	fail METHOD FAULT       the method's next call is refused
package main

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/vmware/govmomi"
	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/object"
	"github.com/vmware/govmomi/simulator"
	"github.com/vmware/govmomi/vim25/mo"
	"github.com/vmware/govmomi/vim25/types"
	"github.com/vmware/govmomi/vim25/xml"
)

var ctx = context.Background()

func check(err error) {
	if err != nil {
		log.Panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// front stands before the simulator, which would take a request's elements in any order and skip unknown ones.
type front struct {
	sync.Mutex
	simulator http.Handler
	calls     []string
	faults    map[string]string
}

func elements(document []byte) (names []string) {
	for decoder := xml.NewDecoder(bytes.NewReader(document)); ; {
		token, err := decoder.Token()
		if err != nil {
			return names
		}
		if start, ok := token.(xml.StartElement); ok {
			names = append(names, start.Name.Local)
		}
	}
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body := must(io.ReadAll(r.Body))
	method := must(simulator.UnmarshalBody(types.TypeFunc(), body))
	f.Lock()
	defer f.Unlock()
	f.calls = append(f.calls, method.Name)
	// govmomi's types are generated from the WSDL, so what they write is in the order that vSphere insists on.
	sent, right := elements(body)[3:], elements(must(xml.Marshal(method.Body)))[1:]
	if !slices.Equal(sent, right) {
		refuse(w, "InvalidRequest", fmt.Sprint("got ", sent, " for ", right))
	} else if fault, ok := f.faults[method.Name]; ok {
		delete(f.faults, method.Name)
		refuse(w, fault, "The test refuses this.")
	} else {
		r.Body = io.NopCloser(bytes.NewReader(body))
		f.simulator.ServeHTTP(w, r)
	}
}

func refuse(w http.ResponseWriter, fault, message string) {
	w.WriteHeader(http.StatusInternalServerError)
	fmt.Fprintf(w, `<s:Envelope xmlns:s="http://schemas.xmlsoap.org/soap/envelope/"><s:Body><s:Fault>
		<faultcode>ServerFaultCode</faultcode><faultstring>%s</faultstring><detail>
		<%sFault xmlns="urn:vim25" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:type="%[2]s"/>
		</detail></s:Fault></s:Body></s:Envelope>`, message, fault)
}

func newModel(name string) *simulator.Model {
	model := simulator.VPX()
	switch name {
	case "esxi":
		model = simulator.ESX()
	case "vcenter":
		model.Host, model.ClusterHost = 0, 2
	case "large":
		model.Datacenter, model.Datastore, model.Pool = 2, 2, 2
	default:
		log.Panic("no such model: ", name)
	}
	model.Machine = 0
	check(model.Create())
	return model
}

// addNetworks gives each distributed switch the port group "Tagged" with VLAN 25. It also lists a datacenter's
// networks on its hosts, which the simulator does only in part.
func addNetworks(client *govmomi.Client) {
	for _, found := range simulator.Map.All("DistributedVirtualSwitch") {
		vlan := &types.VMwareDVSPortSetting{Vlan: &types.VmwareDistributedVirtualSwitchVlanIdSpec{VlanId: 25}}
		spec := []types.DVPortgroupConfigSpec{{Name: "Tagged", DefaultPortConfig: vlan}}
		check(must(object.NewDistributedVirtualSwitch(client.Client, found.Reference()).AddPortgroup(ctx, spec)).Wait(ctx))
	}
	finder := find.NewFinder(client.Client)
	for _, datacenter := range must(finder.DatacenterList(ctx, "*")) {
		var networks []types.ManagedObjectReference
		for _, network := range must(finder.SetDatacenter(datacenter).NetworkList(ctx, "*")) {
			if strings.Contains("Network DistributedVirtualPortgroup", network.Reference().Type) {
				networks = append(networks, network.Reference())
			}
		}
		for _, host := range must(finder.HostSystemList(ctx, "*")) {
			simulator.Map.Get(host.Reference()).(*simulator.HostSystem).Network = networks
		}
	}
}

func named(kind, name string) types.ManagedObjectReference {
	for _, found := range simulator.Map.All(kind) {
		if found.Entity().Name == name {
			return found.Reference()
		}
	}
	panic("there is no " + name)
}

// add makes the VM in a folder of its own, so that names can repeat.
func add(client *govmomi.Client, name, mac, notes string) {
	finder := find.NewFinder(client.Client)
	datacenter := must(finder.DatacenterList(ctx, "*"))[0]
	folder := must(datacenter.Folders(ctx)).VmFolder
	if client.IsVC() {
		folder = must(folder.CreateFolder(ctx, fmt.Sprint("others", len(simulator.Map.All("Folder")))))
	}
	var devices object.VirtualDeviceList
	backing := &types.VirtualEthernetCardNetworkBackingInfo{}
	backing.DeviceName = "VM Network"
	card := must(devices.CreateEthernetCard("e1000", backing))
	card.(types.BaseVirtualEthernetCard).GetVirtualEthernetCard().MacAddress = mac
	spec := types.VirtualMachineConfigSpec{
		Name:         name,
		Annotation:   notes,
		Files:        &types.VirtualMachineFileInfo{VmPathName: "[LocalDS_0]"},
		DeviceChange: must(append(devices, card).ConfigSpec(types.VirtualDeviceConfigSpecOperationAdd)),
	}
	host := must(finder.SetDatacenter(datacenter).HostSystemList(ctx, "*"))[0]
	check(must(folder.CreateVM(ctx, spec, must(host.ResourcePool(ctx)), host)).Wait(ctx))
}

func nameOf(reference types.ManagedObjectReference) string {
	if network, ok := simulator.Map.Get(reference).(*mo.Network); ok {
		return network.Name
	}
	return simulator.Map.Get(reference).(mo.Entity).Entity().Name
}

func describe(client *govmomi.Client, vm *simulator.VirtualMachine) map[string]any {
	devices := object.VirtualDeviceList(vm.Config.Hardware.Device)
	cards, disks, boot, extra := []string{}, []string{}, []string{}, map[string]any{}
	for index, card := range devices.SelectByType((*types.VirtualEthernetCard)(nil)) {
		settings := card.(types.BaseVirtualEthernetCard).GetVirtualEthernetCard()
		cards = append(cards, fmt.Sprint(settings.AddressType, " ", settings.MacAddress, " ", nameOf(vm.Network[index])))
	}
	for _, device := range devices.SelectByType((*types.VirtualDisk)(nil)) {
		disk := device.(*types.VirtualDisk)
		disks = append(disks, fmt.Sprint(disk.Backing.(*types.VirtualDiskFlatVer2BackingInfo).FileName, " ", disk.CapacityInKB))
	}
	for _, device := range devices.SelectBootOrder(vm.Config.BootOptions.BootOrder) {
		if card, ok := device.(types.BaseVirtualEthernetCard); ok {
			boot = append(boot, card.GetVirtualEthernetCard().MacAddress)
		} else {
			boot = append(boot, devices.Type(device))
		}
	}
	for _, option := range vm.Config.ExtraConfig {
		extra[option.GetOptionValue().Key] = option.GetOptionValue().Value
	}
	pool := "none, as a template"
	if vm.ResourcePool != nil {
		pool = nameOf(*vm.ResourcePool)
	}
	return map[string]any{
		"path":  must(find.NewFinder(client.Client).Element(ctx, vm.Self)).Path,
		"power": vm.Runtime.PowerState, "host": nameOf(*vm.Runtime.Host), "pool": pool,
		"cores": vm.Config.Hardware.NumCPU, "memory": vm.Config.Hardware.MemoryMB, "firmware": vm.Config.Firmware,
		"notes": vm.Config.Annotation, "extra": extra, "cards": cards, "disks": disks, "boot": boot,
	}
}

func state(client *govmomi.Client, calls []string) map[string]any {
	vms, disks, datastores := []map[string]any{}, []string{}, map[string]string{}
	for _, vm := range simulator.Map.All("VirtualMachine") {
		vms = append(vms, describe(client, vm.(*simulator.VirtualMachine)))
	}
	slices.SortFunc(vms, func(a, b map[string]any) int { return strings.Compare(a["path"].(string), b["path"].(string)) })
	for _, datastore := range simulator.Map.All("Datastore") {
		info := datastore.(*simulator.Datastore).Info.GetDatastoreInfo()
		datastores[info.Name] = info.Url
		disks = append(disks, must(filepath.Glob(info.Url+"/*/*.vmdk"))...)
	}
	var manager mo.SessionManager
	check(client.RetrieveOne(ctx, *client.ServiceContent.SessionManager, []string{"sessionList"}, &manager))
	// One of the sessions is this program's.
	sessions := len(manager.SessionList) - 1
	return map[string]any{"vms": vms, "disk_files": disks, "datastores": datastores, "sessions": sessions, "calls": calls}
}

func main() {
	model := newModel(os.Args[1])
	model.Service.Listen = &url.URL{Host: "127.0.0.1:0", User: url.UserPassword("muster", os.Args[2])}
	client := must(govmomi.NewClient(ctx, model.Service.NewServer().URL, false))
	addNetworks(client)

	door := &front{simulator: model.Service.ServeMux, calls: []string{}, faults: map[string]string{}}
	secure := &tls.Config{Certificates: []tls.Certificate{must(tls.LoadX509KeyPair("cert.pem", "key.pem"))}}
	go http.Serve(must(tls.Listen("tcp", "127.0.0.1:443", secure)), door)

	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		words := strings.Fields(lines.Text())
		vm := func() *object.VirtualMachine {
			return object.NewVirtualMachine(client.Client, named("VirtualMachine", words[1]))
		}
		door.Lock()
		switch words[0] {
		case "state":
		case "add":
			add(client, words[1], words[2], strings.Join(words[3:], " "))
		case "template":
			check(vm().MarkAsTemplate(ctx))
		case "rename":
			check(must(vm().Rename(ctx, words[2])).Wait(ctx))
		case "attach":
			devices := must(vm().Device(ctx))
			disk := devices.CreateDisk(must(devices.FindDiskController("scsi")), named("Datastore", "LocalDS_0"), "[LocalDS_0] volume.vmdk")
			disk.CapacityInKB = 1024
			check(vm().AddDevice(ctx, disk))
		case "suspend":
			check(must(vm().Suspend(ctx)).Wait(ctx))
		case "maintain":
			simulator.Map.Get(named("HostSystem", words[1])).(*simulator.HostSystem).Runtime.InMaintenanceMode = true
		case "fail":
			door.faults[words[1]] = words[2]
		default:
			log.Panic("no such command: ", words[0])
		}
		check(json.NewEncoder(os.Stdout).Encode(state(client, door.calls)))
		door.Unlock()
	}
}
