//go:build !linux

package bml

func firstCPU() int { return 0 }
