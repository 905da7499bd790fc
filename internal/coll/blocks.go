package coll

// The sizes, in bytes, that choose between algorithms and bound their scratch memory.
const (
	// Data is small up to smallTotal, or smallPerMember for each member if that is more.
	smallTotal     = 32 << 10
	smallPerMember = 2 << 10
	// A pipeline moves segments of minSegment to maxSegment.
	minSegment = 16 << 10
	maxSegment = 1 << 20
	// A reduction works on one reduceSegment at a time, which stays in a core's cache and fits a shared-memory ring. It
	// sends that in pieces of reducePiece, which the built-in transports take eagerly.
	reducePiece   = 32 << 10
	segmentPieces = 4
	reduceSegment = segmentPieces * reducePiece
	// Between hosts, a block of widePiece or more goes by rendezvous in pieces of that size. There is no ring to fit
	// there, and each extra copy and round trip costs more.
	widePiece = 256 << 10
	// fanOut is how many members a linear algorithm serves at once.
	fanOut = 16
)

// small reports whether n bytes in all are better moved in few steps than with few copies.
func (c *Call) small(n int) bool { return n <= smallTotal || n <= smallPerMember*c.Size() }

// chainSegment returns the segment size for n bytes that pass through every member in turn, or zero if n is too small
// for that. With this size, filling the pipeline adds at most half to the time, and less as n grows.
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

// part returns up to size bytes of buf from offset on. It is empty if offset lies beyond the end.
func part(buf []byte, offset, size int) []byte {
	return buf[min(offset, len(buf)):min(offset+size, len(buf))]
}

// wholeUnits rounds a segment down to whole units, but to no less than one.
func wholeUnits(segment, unit int) int { return max(segment-segment%unit, unit) }
