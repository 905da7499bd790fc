//go:build !race

package elem

// Every arm64 processor has NEON.
const hasVectors = true
