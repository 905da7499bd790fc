package main

import (
	"bufio"
	"bytes"
	"fmt"
	"os"
	"slices"
)

// An extent is a range of addresses.
type extent struct{ start, end uintptr }

// A segment is one mapping of shared memory.
type segment struct {
	extent
	// share is the bytes of its resident pages, each divided by the number of mappings that have it.
	share int
}

// segments is sorted by address.
type segments []segment

// readSegments asks the kernel for this process's mappings of the library's shared memory.
func readSegments() (all segments, err error) {
	f, err := os.Open("/proc/self/smaps")
	if err != nil {
		return nil, err
	}
	defer f.Close()
	lines, ours := bufio.NewScanner(bufio.NewReaderSize(f, 1<<20)), false
	for err == nil && lines.Scan() {
		switch line := lines.Bytes(); {
		case bytes.Contains(line, []byte("/memfd:gorun-")):
			var s segment
			_, err = fmt.Sscanf(string(line), "%x-%x", &s.start, &s.end)
			all, ours = append(all, s), true
		case ours && bytes.HasPrefix(line, []byte("Pss:")):
			var kib int
			_, err = fmt.Sscanf(string(line), "Pss: %d kB", &kib)
			all[len(all)-1].share, ours = kib<<10, false
		}
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %q: %w", f.Name(), lines.Text(), err)
	}
	return all, lines.Err()
}

// find returns the index of the segment that has an address.
func (all segments) find(address uintptr) (i int, found bool) {
	return slices.BinarySearchFunc(all, address, func(s segment, address uintptr) int {
		switch {
		case s.end <= address:
			return -1
		case s.start > address:
			return 1
		}
		return 0
	})
}
