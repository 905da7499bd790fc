//go:build !race

package datatype

// Every arm64 processor has NEON, and that includes the conversions of Float16.
const hasVectors, hasFloat16Vectors = true, true
