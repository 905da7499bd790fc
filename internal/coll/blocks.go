package coll

// The sizes, in bytes, that choose between algorithms and bound their scratch memory.
const (
	// Data is small up to smallTotal, or smallPerMember for each member if that is more.
	smallTotal     = 32 << 10
	smallPerMember = 2 << 10
	// A pipeline moves segments of minSegment to maxSegment.
	minSegment = 16 << 10
	maxSegment = 1 << 20
	// A reduction works on a reduceSegment at a time, which stays in a core's cache and fits
	// a shared-memory ring, and sends it in pieces that the built-in transports take eagerly.
	reducePiece   = 32 << 10
	segmentPieces = 4
	reduceSegment = segmentPieces * reducePiece
	// Between hosts, a block of widePiece or more goes in pieces of that size, by
	// rendezvous: a network has no ring to fit, and charges for every copy and every turn.
	widePiece = 256 << 10
	// fanOut is how many members a linear algorithm serves at once.
	fanOut = 16
)

// small reports whether n bytes in all are better moved in few steps than with few copies.
func (c *Call) small(n int) bool { return n <= smallTotal || n <= smallPerMember*c.Size() }

// chainSegment returns the segment for n bytes that pass through every member in turn: filling the
// pipeline then adds at most half to the time, and ever less as n grows. Zero means that n is too small.
func (c *Call) chainSegment(n int) int {
	if n < 2*c.Size()*minSegment {
		return 0
	}
	return min(n/(2*c.Size()), maxSegment)
}

// Blocks gives the part of a buffer that belongs to each member.
type Blocks func(rank int) []byte

// Share returns one member's part of buf, which n members divide as evenly as whole units allow.
func Share(buf []byte, unit, n, rank int) []byte {
	units := len(buf) / unit
	each, extra := units/n, units%n
	return buf[(rank*each+min(rank, extra))*unit : ((rank+1)*each+min(rank+1, extra))*unit]
}

// measure returns the blocks' total size, and that of the largest.
func (c *Call) measure(blocks Blocks) (total, largest int) {
	for rank := range c.Members {
		n := len(blocks(rank))
		total, largest = total+n, max(largest, n)
	}
	return total, largest
}

// part returns what buf has of the size bytes from offset on.
func part(buf []byte, offset, size int) []byte {
	return buf[min(offset, len(buf)):min(offset+size, len(buf))]
}

// wholeUnits rounds a segment down to whole units, but to no less than one.
func wholeUnits(segment, unit int) int { return max(segment-segment%unit, unit) }
