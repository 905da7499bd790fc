package tcp

import (
	"encoding/binary"
	"net/netip"

	"github.com/gorun-hpc/mpi/internal/sys/sock"
)

// maxAddresses bounds how many addresses a module publishes, and so how many a peer dials at once.
const maxAddresses = 32

// An address is what a module tells its peers.
type address struct {
	locality sock.Locality
	// local serves peers of the same locality, and remote all others.
	local  netip.AddrPort
	remote []netip.AddrPort
	// echo is the port of the module's echo, at each of those addresses.
	echo uint16
}

// from returns what a module of the given locality should dial.
func (a address) from(where sock.Locality) []netip.AddrPort {
	if where == a.locality {
		return []netip.AddrPort{a.local}
	}
	return a.remote
}

func (a address) bytes() []byte {
	b := binary.LittleEndian.AppendUint16(a.locality[:], a.echo)
	for _, ap := range append([]netip.AddrPort{a.local}, a.remote...) {
		packed, _ := ap.MarshalBinary() // never fails
		b = append(append(b, byte(len(packed))), packed...)
	}
	return b
}

func parseAddress(b []byte) (a address, ok bool) {
	if len(b) <= len(a.locality)+2 {
		return a, false
	}
	b = b[copy(a.locality[:], b):]
	a.echo, b = binary.LittleEndian.Uint16(b), b[2:]
	var all []netip.AddrPort
	for len(b) > 0 {
		var ap netip.AddrPort
		end := 1 + int(b[0])
		if len(all) > maxAddresses || end > len(b) || ap.UnmarshalBinary(b[1:end]) != nil || !ap.IsValid() {
			return a, false
		}
		all, b = append(all, ap), b[end:]
	}
	a.local, a.remote = all[0], all[1:]
	return a, true
}
