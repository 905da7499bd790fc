//go:build !(amd64 || arm64) || race

package datatype

// The race detector would not see what assembly reads and writes.
const hasVectors = false

func withVectors(all [kindCount][opCount]Kernel) [kindCount][opCount]Kernel { return all }
