package main

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
)

// A shape is the size of a job. Each host has a block of consecutive ranks.
type shape struct{ ranks, hosts int }

// first returns a host's first rank.
func (s shape) first(host int) int { return (host*s.ranks + s.hosts - 1) / s.hosts }

func (s shape) ranksOn(host int) int { return s.first(host+1) - s.first(host) }

// What the process needs for each rank, and beside those.
const (
	// The segment of a window.
	filesPerRank, spareFiles = 1, 64
	// Two boards, a window in the rank and in its worker, its table, and the addresses that a closed window keeps.
	mappingsPerRank, spareMappings = 6, 2000
	// Stacks, state, buffers, the board's pages and their page tables. Then the tables that each rank has of all ranks.
	bytesPerRank, bytesPerPair = 512 << 10, 40
)

// check refuses a job that makes no sense, or that this process cannot hold.
func (s shape) check() error {
	if s.hosts < 2 || s.ranks < s.hosts {
		return fmt.Errorf("-ranks %d -hosts %d: a job needs at least two hosts, and a rank for each", s.ranks, s.hosts)
	}
	if runtime.GOOS != "linux" {
		return errors.New("ranks share memory only on Linux")
	}
	var files syscall.Rlimit
	filesErr := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &files)
	mappings, mappingsErr := numberAfter("", "/proc/sys/vm/max_map_count")
	freeKiB, memoryErr := numberAfter("MemAvailable:", "/proc/meminfo")
	if err := errors.Join(filesErr, mappingsErr, memoryErr); err != nil {
		return fmt.Errorf("read this machine's limits: %w", err)
	}
	return s.fits(float64(files.Cur), float64(mappings), float64(freeKiB<<10))
}

func (s shape) fits(files, mappings, memory float64) (err error) {
	ranks := float64(s.ranks) // which cannot overflow
	for _, l := range []struct {
		need, have  float64
		unit, limit string
	}{
		{filesPerRank*ranks + spareFiles, files, "open files", "ulimit -n"},
		{mappingsPerRank*ranks + spareMappings, mappings, "mappings", "vm.max_map_count"},
		{(bytesPerRank + bytesPerPair*ranks) * ranks / (1 << 20), memory / (1 << 20), "MiB", "the available memory"},
	} {
		if l.need > l.have {
			err = errors.Join(err, fmt.Errorf("%d ranks need about %.0f %s, and %s is %.0f", s.ranks, l.need, l.unit, l.limit, l.have))
		}
	}
	return err
}

// numberAfter returns the number that follows a label in a file.
func numberAfter(label, file string) (int, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(text), label)
	if fields := strings.Fields(rest); len(fields) > 0 {
		return strconv.Atoi(fields[0])
	}
	return 0, fmt.Errorf("%s lacks %q", file, label)
}
