//go:build !(amd64 || arm64) || race

package datatype

// The race detector would not see what assembly reads and writes.
const hasNativeScatter = false

func scatterNative(nativeOp, *byte, *byte, *byte, int, int, int, int) {}
