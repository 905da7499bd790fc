package cases

import (
	"fmt"
	"strconv"
	"strings"
)

// A Result is what one run of a case measured. Times are in seconds.
type Result struct {
	Case    string
	Ops     float64
	Seconds float64
	// TargetCPU is the CPU time of rank 1's process, and WorkerCPU that of the job's worker processes.
	TargetCPU, WorkerCPU float64
	// RanksCPU is the CPU time of all ranks' processes.
	RanksCPU float64
	// Workers counts the workers in WorkerCPU. It tells a worker that slept from none.
	Workers float64
	// Allocs counts the heap allocations of all ranks while the clock ran.
	Allocs float64
	// Resident is the largest resident size of a rank, in bytes.
	Resident float64
	// Bandwidth is that between two devices and CopyBandwidth that of a copy to the host, in bytes a second. Ratio is the
	// first over the second.
	Bandwidth, CopyBandwidth, Ratio float64
}

const caseKey = "case="

type field struct {
	key   string
	value *float64
}

func (r *Result) fields() []field {
	return []field{
		{"ops", &r.Ops}, {"seconds", &r.Seconds}, {"target_cpu", &r.TargetCPU}, {"ranks_cpu", &r.RanksCPU},
		{"worker_cpu", &r.WorkerCPU}, {"workers", &r.Workers}, {"allocs", &r.Allocs}, {"resident", &r.Resident},
		{"bandwidth", &r.Bandwidth}, {"copy_bandwidth", &r.CopyBandwidth}, {"ratio", &r.Ratio},
	}
}

// String returns the result as KEY=VALUE words, without those that are zero.
func (r Result) String() string {
	line := caseKey + r.Case
	for _, f := range r.fields() {
		if *f.value != 0 {
			line += fmt.Sprintf(" %s=%.10g", f.key, *f.value)
		}
	}
	if r.Ops > 0 {
		line += fmt.Sprintf(" ns_per_op=%.1f", r.Seconds/r.Ops*1e9)
	}
	return line
}

// ParseResult reads a line from Result.String or from the C twin, and reports whether it is one.
func ParseResult(line string) (r Result, ok bool) {
	words := strings.Fields(line)
	if len(words) == 0 {
		return r, false
	}
	r.Case, ok = strings.CutPrefix(words[0], caseKey)
	if !ok {
		return Result{}, false
	}
	for _, word := range words[1:] {
		key, text, _ := strings.Cut(word, "=")
		value, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return Result{}, false
		}
		for _, f := range r.fields() {
			if f.key == key {
				*f.value = value
			}
		}
	}
	return r, true
}
