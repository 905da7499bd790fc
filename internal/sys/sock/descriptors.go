package sock

import (
	"errors"
	"math"

	"golang.org/x/sys/unix"
)

// descriptorSamples bounds the work of Descriptors, which a process with many peers calls for each.
const descriptorSamples = 1024

// Descriptors returns how many descriptors the process has in use, and how many it may have. The count is exact up to a
// limit of descriptorSamples. Above that it is an estimate from evenly spaced numbers.
func Descriptors() (inUse, limit int, err error) {
	var files unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &files); err != nil || files.Cur == 0 {
		return 0, 0, err
	}
	limit = int(min(files.Cur, math.MaxInt32))
	// With an odd step, connections of two or four descriptors do not show every sample the same one of theirs.
	step := (1 + (limit-1)/descriptorSamples) | 1
	samples := make([]unix.PollFd, 1+(limit-1)/step)
	for i := range samples {
		samples[i].Fd = int32(i * step)
	}
	// A signal interrupts the call only if it has found none unused.
	if _, err := unix.Poll(samples, 0); err != nil && !errors.Is(err, unix.EINTR) {
		return 0, 0, err
	}
	for _, s := range samples {
		if s.Revents&unix.POLLNVAL == 0 {
			inUse += step
		}
	}
	return min(inUse, limit), limit, nil
}
