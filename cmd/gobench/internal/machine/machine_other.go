//go:build !linux

package machine

import (
	"errors"
	"time"
)

// SlowSyscalls fails, since only Linux has seccomp.
func SlowSyscalls() error { return errors.New("slowing system calls needs Linux's seccomp") }

// RoundTrip returns 0, since threads cannot be bound to cores here.
func RoundTrip() time.Duration { return 0 }
