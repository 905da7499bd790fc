// Package tags assigns the tags of active messages. Every layer that sends such messages takes its tags from here,
// so that no two collide.
package tags

import "github.com/gorun-hpc/mpi/btl"

// Requests to a DPU worker, its replies, and its control channel.
const (
	// RDMO is the id that the upstream protocol uses for requests.
	RDMO btl.Tag = iota
	RDMOReply
	WorkerCommand
	WorkerNotice
)

// One-sided operations emulated by amrdma.
const (
	EmulatedPut btl.Tag = iota + 0x10
	EmulatedFlush
	EmulatedRequest
	EmulatedReply
	EmulatedGetData
)

// Element-wise updates by the owner's CPU.
const (
	UpdateRequest btl.Tag = iota + 0x20
	UpdateReply
)

// Tagged messages.
const (
	Eager btl.Tag = iota + 0x30
	ReadyToSend
	Control
	Data
	Revoke
	Spoiled
)

// Synchronisation of windows, and back-pressure between queues.
const (
	WindowSync btl.Tag = iota + 0x40
	Pause
)

// The witness's question whether a process runs, and the answer.
const (
	Question btl.Tag = iota + 0x70
	Answer
)
