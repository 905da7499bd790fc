package wire

// IsWholeHeader reports whether b is exactly the header of an upstream operation. A foreign
// initiator sends header and payload apart, and with any other length they must not be joined.
func IsWholeHeader(b []byte) bool {
	if len(b) < CommonSize {
		return false
	}
	op := Op(le.Uint32(b[8:]))
	return op <= Scatter && len(b) == op.HeaderSize()
}
