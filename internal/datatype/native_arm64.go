//go:build !race

package datatype

import "golang.org/x/sys/cpu"

// The instructions came with Armv8.1, so a BlueField-2 lacks them.
var hasNativeScatter = cpu.ARM64.HasATOMICS
