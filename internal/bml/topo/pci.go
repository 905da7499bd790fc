package topo

// OnPCI returns the place of the device with a PCI address, such as 0000:3b:00.0, which may be empty.
func (m *Machine) OnPCI(address string) Place {
	if address == "" {
		return Place{Node: NoNode}
	}
	p := Locate(m.sysfs, "bus/pci/devices/"+address)
	if len(p.PCI) == 0 { // a container's sysfs may lack it
		p.PCI = []string{address}
	}
	return p
}
