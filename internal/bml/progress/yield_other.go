//go:build !linux

package progress

import "runtime"

// yieldCore lets other goroutines run, which is the nearest portable thing to giving up the core.
func yieldCore() { runtime.Gosched() }

// leaveCore cannot choose a core here.
func leaveCore() { yieldCore() }

func moveTo(int) {}

func awayFrom(int) bool { return false }

func nthCore(int) int { return 0 }
