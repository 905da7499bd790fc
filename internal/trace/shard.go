package trace

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// A Shard is one thread of a worker that has transports of its own.
type Shard struct {
	// Ranks lists the ranks that it serves, in rising order and by their numbers on their host.
	Ranks []int
	// Busy is the part of Lifetime that it spent in polls that did something.
	Busy, Lifetime time.Duration
}

// Percent returns how busy the shard has been.
func (s Shard) Percent() float64 { return 100 * float64(s.Busy) / float64(max(s.Lifetime, 1)) }

// Ranges writes rising numbers as in "0-3,8".
func Ranges(numbers []int) string {
	var parts []string
	for len(numbers) > 0 {
		run := 1
		for run < len(numbers) && numbers[run] == numbers[0]+run {
			run++
		}
		if run == 1 {
			parts = append(parts, strconv.Itoa(numbers[0]))
		} else {
			parts = append(parts, fmt.Sprintf("%d-%d", numbers[0], numbers[run-1]))
		}
		numbers = numbers[run:]
	}
	return strings.Join(parts, ",")
}
