//go:build (amd64 || arm64) && !portable

package raw

// onStack reads the stack's bounds from the first two words of the runtime's g, where cgo and the linker expect them too.
//
//go:noescape
func onStack(p *byte) bool

// Goroutine returns a number that no other running goroutine has, or 0 where that is not known.
func Goroutine() uintptr
