package boot

import (
	"fmt"
	"strings"
	"time"

	"github.com/gorun-hpc/mpi/internal/boot/stacks"
)

const (
	// All ranks' descriptions together get jobShare bytes, but each at least minShare and at most maxShare.
	jobShare           = 128 << 20
	minShare, maxShare = 2 << 10, 128 << 10
	// lockPatience is how long a description waits for the rank's lock. It is less than gorun waits for the description.
	lockPatience = 1500 * time.Millisecond
)

// waits says what the rank is waiting for.
func (w *watchers) waits() string {
	described := make(chan string, 1)
	go func() { described <- w.describe() }()
	select {
	case text := <-described:
		return text
	case <-time.After(lockPatience):
		return "does not let go of the library's lock"
	}
}

// withStacks returns the description of one of so many ranks. Take the snapshot after reading the waits: a goroutine that
// fell asleep between the two would otherwise be in both.
func withStacks(waits string, goroutines stacks.Snapshot, ranks int) string {
	share := min(max(jobShare/ranks, minShare), maxShare)
	outside := Clip(goroutines.String(), share/2)
	return Clip(waits, share-len(outside)) + "\n" + outside
}

// Clip cuts a description to the whole lines that fit in limit bytes, and says how many are missing.
func Clip(text string, limit int) string {
	text = strings.TrimSpace(text)
	if len(text) <= limit {
		return text
	}
	end := strings.LastIndexByte(text[:limit], '\n') + 1
	return fmt.Sprintf("%slines not shown: %d", text[:end], strings.Count(text[end:], "\n")+1)
}
