package coll

// The sizes, in bytes, that choose between algorithms and bound their scratch memory.
const (
	// Up to smallData, few steps matter more than few bytes.
	smallData = 32 << 10
	// Blocks of up to smallBlock are worth forwarding along a tree, which saves their owner a message for each.
	smallBlock = 2 << 10
	// A pipeline moves segments of minSegment to maxSegment.
	minSegment = 16 << 10
	maxSegment = 1 << 20
	// The built-in transports take eagerPiece eagerly. Below rendezvousFrom, a rendezvous's round trip costs more than
	// sending such pieces.
	eagerPiece     = 32 << 10
	rendezvousFrom = 256 << 10
	// fanOut is how many members a linear algorithm serves at once.
	fanOut = 16
)

// pipelineSegment returns the segment size for size bytes that pass through so many members in turn, or zero if they
// are too few for that. With this size, filling the pipeline adds at most half to the time, and less for more data.
func pipelineSegment(size, stages int) int {
	if size < 2*stages*minSegment {
		return 0
	}
	return min(size/(2*stages), maxSegment)
}

// wholeUnits rounds a size down to whole units, but to no less than one.
func wholeUnits(size, unit int) int { return max(size-size%unit, unit) }

// pieces returns how many pieces of a given size it takes to hold total bytes. Even nothing takes one, which carries
// the signature.
func pieces(total, size int) int { return max((total+size-1)/size, 1) }
