package raw

// CanStream says that Stream bypasses the caches.
const CanStream = true

// Stream copies src to a dst that is at least as long and does not overlap it. It uses non-temporal stores, which go to
// memory without first taking each line from the cache that holds it. Later stores do not overtake them.
func Stream(dst, src []byte) {
	const line = 64
	head := min(int(-Address(dst)%line), len(src))
	end := len(src) - (len(src)-head)%line
	// The ends go first, so that their lines are fetched while the rest is written.
	copy(dst, src[:head])
	copy(dst[end:len(src)], src[end:])
	if head < end {
		streamLines(&dst[head], &src[head], end-head)
	}
}

//go:noescape
func streamLines(dst, src *byte, n int)
