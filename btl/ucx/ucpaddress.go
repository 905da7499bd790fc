//go:build ucx && cgo && linux

package ucx

// isWorkerAddress reports whether b has the structure of a UCP worker's address, in the format
// that UCX packs by default. UCX takes no length with an address, and aborts on a malformed one.
func isWorkerAddress(b []byte) bool {
	const (
		versionMask, hasName, hasUUID, hasClientID = 0x0f, 0x10, 0x20, 0x40
		// Bits of a device's first byte, of the byte with its length, and of that with an interface's.
		noInterfaces                            = 0x80
		hasPaths, hasSystemDevice, deviceLength = 0x40, 0x20, 0x1f
		hasEndpoints, interfaceLength           = 0x40, 0x3f
		last                                    = 0x80
		// interfaceFixed is a transport's checksum and its attributes.
		interfaceFixed = 2 + 16
	)
	c := cursor{rest: b}
	header := c.byte()
	if header&versionMask != 0 {
		return false
	}
	c.skipIf(header&hasUUID != 0, 8)
	c.skipIf(header&hasClientID != 0, 8)
	if header&hasName != 0 {
		c.skipIf(true, int(c.byte()))
	}
	for device := byte(0); device&last == 0 && !c.overrun; {
		domain := c.byte()
		device = c.byte()
		c.skipIf(device&hasPaths != 0, 1)
		c.skipIf(device&hasSystemDevice != 0, 1)
		c.skipIf(true, int(device&deviceLength))
		for iface := byte(0); domain&noInterfaces == 0 && iface&last == 0 && !c.overrun; {
			c.skipIf(true, interfaceFixed)
			iface = c.byte()
			if iface&hasEndpoints != 0 {
				return false
			}
			c.skipIf(true, int(iface&interfaceLength))
		}
	}
	return !c.overrun && len(c.rest) == 0
}

type cursor struct {
	rest    []byte
	overrun bool
}

func (c *cursor) skipIf(present bool, n int) {
	if present {
		c.overrun = c.overrun || n > len(c.rest)
		c.rest = c.rest[min(n, len(c.rest)):]
	}
}

func (c *cursor) byte() (b byte) {
	if len(c.rest) > 0 {
		b = c.rest[0]
	}
	c.skipIf(true, 1)
	return b
}
