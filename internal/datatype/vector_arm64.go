//go:build !race

package datatype

// Every arm64 processor has NEON.
const hasVectors = true
