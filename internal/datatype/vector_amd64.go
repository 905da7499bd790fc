//go:build !race

package datatype

import "golang.org/x/sys/cpu"

var hasVectors, hasFloat16Vectors = cpu.X86.HasAVX2, cpu.X86.HasF16C
