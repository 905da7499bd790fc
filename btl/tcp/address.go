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
	remote []target
	// echo is the port of the module's echo, at each of those addresses.
	echo uint16
}

// A target is an address to dial.
type target struct {
	netip.AddrPort
	end
}

// An end is the device at one end of a lane.
type end struct {
	// device is its place among its module's devices, or noDevice.
	device uint8
	// speed is its nominal one in Mbit/s, or 0 if that is unknown.
	speed uint32
}

const (
	noDevice = 0xff
	endSize  = 5
)

func (e end) append(b []byte) []byte {
	return binary.LittleEndian.AppendUint32(append(b, e.device), e.speed)
}

func parseEnd(b []byte) (_ end, ok bool) {
	return end{b[0], binary.LittleEndian.Uint32(b[1:])}, b[0] < maxAddresses || b[0] == noDevice
}

// from returns what a module of the given locality should dial.
func (a address) from(where sock.Locality) []target {
	if where == a.locality {
		return []target{{a.local, end{device: noDevice}}}
	}
	return a.remote
}

func (a address) bytes() []byte {
	b := appendAddrPort(binary.LittleEndian.AppendUint16(a.locality[:], a.echo), a.local)
	for _, t := range a.remote {
		b = t.append(appendAddrPort(b, t.AddrPort))
	}
	return b
}

func appendAddrPort(b []byte, ap netip.AddrPort) []byte {
	packed, _ := ap.MarshalBinary() // never fails
	return append(append(b, byte(len(packed))), packed...)
}

func parseAddress(b []byte) (a address, ok bool) {
	if len(b) <= len(a.locality)+2 {
		return a, false
	}
	b = b[copy(a.locality[:], b):]
	a.echo = binary.LittleEndian.Uint16(b)
	a.local, b, ok = cutAddrPort(b[2:])
	for ok && len(b) > 0 {
		var t target
		if t.AddrPort, b, ok = cutAddrPort(b); !ok || len(b) < endSize || len(a.remote) == maxAddresses {
			return a, false
		}
		t.end, ok = parseEnd(b)
		a.remote, b = append(a.remote, t), b[endSize:]
	}
	return a, ok
}

func cutAddrPort(b []byte) (ap netip.AddrPort, rest []byte, ok bool) {
	size := 1 + int(b[0])
	if size > len(b) || ap.UnmarshalBinary(b[1:size]) != nil {
		return ap, nil, false
	}
	return ap, b[size:], ap.IsValid()
}
