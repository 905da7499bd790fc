//go:build !amd64

package raw

// CanStream is false: Stream is an ordinary copy here.
const CanStream = false

// Stream copies src to a dst that is at least as long.
func Stream(dst, src []byte) { copy(dst, src) }
