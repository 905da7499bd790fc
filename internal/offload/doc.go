// Package offload runs a DPU worker, which executes appends, scatters and tagged messages in place of their target rank.
//
// It assembles the worker from a frame (package worker) and plugins (rdmo and tagged), and runs it for the
// length of a job: inside a rank, as a process of its own, or in the service godpu.
// Ranks talk to it through package client, in the formats of package wire.
package offload
