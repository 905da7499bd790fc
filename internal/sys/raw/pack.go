package raw

import "unsafe"

// A Pack fills a buffer with records from the front, and with their 16-bit lengths from the back.
// It has one check per record, and its methods are inlined. Its zero value has no room.
type Pack struct {
	buffer []byte
	// buffer[front:back] is free.
	front, back int
}

// NewPack returns an empty pack.
func NewPack(buffer []byte) Pack { return Pack{buffer: buffer, back: len(buffer)} }

// Parts returns the records, and their lengths with the last record's first.
func (p *Pack) Parts() (records, lengths []byte) { return p.buffer[:p.front], p.buffer[p.back:] }

// Reserve adds a record of n bytes for the caller to fill, or returns nil if there is no room.
//
//go:nocheckptr
func (p *Pack) Reserve(n int) []byte {
	if uint(n) >= 1<<16 || p.front+n+2 > p.back {
		return nil
	}
	base, at := unsafe.Pointer(unsafe.SliceData(p.buffer)), p.front
	p.front, p.back = at+n, p.back-2
	*(*uint16)(unsafe.Add(base, p.back)) = uint16(n)
	return (*[1 << 16]byte)(unsafe.Add(base, at))[:n:n]
}
