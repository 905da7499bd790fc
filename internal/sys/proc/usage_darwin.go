package proc

// UsageOf returns nothing, because macOS tells only its C library what another process uses.
func UsageOf([]int) Usage { return Usage{} }

// KillFirst does nothing.
func KillFirst(int) {}

// MaxrssUnit is the bytes in a unit of Rusage.Maxrss.
const MaxrssUnit = 1
