// Package trace records what a process does, and gets that to the user: the timeline of gorun --trace,
// the counters of --stats, and CPU profiles.
package trace
