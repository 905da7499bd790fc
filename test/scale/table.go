package main

import (
	"fmt"
	"io"
	"strings"
)

var columns = []string{
	"Operation", "Rank: messages", "bytes", "connections", "memory", "Worker: messages", "bytes", "connections", "memory",
	"Host: shared memory", "Heap / ranks", "Allocated / ranks", "Seconds",
}

func printHead(w io.Writer, s shape) {
	fmt.Fprintf(w, "%d ranks on %d hosts: the most of any rank, of any worker and of any host.\n\n", s.ranks, s.hosts)
	fmt.Fprintf(w, "| %s |\n|---|%s\n", strings.Join(columns, " | "), strings.Repeat("--:|", len(columns)-1))
}

func (r row) print(w io.Writer) {
	fmt.Fprintf(w, "| %s | %v | %v | %s | %s | %s | %.1f |\n", r.name, r.rank, r.worker, size(r.shared), size(r.heap), size(r.allocated), r.took.Seconds())
}

func (c cost) String() string {
	return fmt.Sprintf("%d | %s | %d | %s", c.messages, size(c.bytes), c.connections, size(c.memory))
}

func size(bytes int) string {
	switch {
	case bytes < 10<<10:
		return fmt.Sprintf("%d B", bytes)
	case bytes < 10<<20:
		return fmt.Sprintf("%d KiB", (bytes+1<<9)>>10)
	}
	return fmt.Sprintf("%d MiB", (bytes+1<<19)>>20)
}

const notes = `
- Messages and bytes are those sent plus those received, with the library's headers. They include what passes between a rank
  and its launcher, such as look-ups of addresses and the job's layout, uncompressed.
  Posts on a board, and stores to a neighbour's window, are no messages. A rank that has waited for 100 ms sends a few more,
  so the counts vary with the machine's load.
- Connections are the distinct ranks and workers that a process has talked to since Init.
- Memory is the bytes that can be reached, after the operation, from the rank's communicators, window and queue, or from the
  worker. It leaves out stacks, what only closures hold, the transport, the allocator's rounding and shared memory. A map
  counts as the smallest table that holds its entries.
- Shared memory is the resident pages of a host's boards and windows, as the kernel counts them. The rings of sm are not simulated.
- Heap / ranks is a check on the memory: the whole live heap, with the workers and the simulation. It is a mean, and has
  only one copy of two tables that the memory counts for every rank, 16 bytes for each rank of the job.
- Allocated / ranks is all that the operation allocated, garbage too, with the application's buffers and each message.
- Fence includes a put and an append, and Drain a push, to the next rank and to one on another host. Shrink includes the death
  of a host's leader, and the barrier that fails for it. Barrier includes making the world's boards.
- Seconds are those of the simulation, and say nothing of a real job.
`
