// Package pml is the point-to-point messaging layer: it matches tagged messages with receives, and moves their
// data by an eager or a rendezvous protocol under flow control.
//
// Applications use package [github.com/gorun-hpc/mpi] and not this one. It is at the top of the tree because it is
// one of the library's main layers, but it is no part of the API, and its names may change in any release.
//
// Above it are package mpi, the collectives, windows and the DPU worker. Below it, package bml picks a transport for
// each peer. Each process has one [Layer]. All calls are made with the process's lock held, and so are the
// handlers of incoming messages, which never wait.
//
// # Matching
//
// A message is sent in a [Context] with an [Envelope], which holds its source and tag. A receive has a [Pattern],
// which may leave the source or bits of the tag open. An arriving message goes to the oldest posted receive that accepts
// it. If there is none it is kept as an unexpected message, and a later receive takes the oldest of those that it
// accepts. Transports deliver in order, so two messages from one sender never overtake each other.
//
// The envelope also has a signature, which plays no part in matching. It gives the element type of an application's
// message, or the arguments of a collective, which a [SignatureChecker] compares as the message arrives.
//
// # The eager protocol
//
// A message that fits one of the transport's own is sent at once, envelope and data together. The send is then complete,
// and needs no [Request]. The receiver copies the data into a posted receive's buffer, or keeps a copy until there is one.
//
// # The rendezvous protocol
//
// For a larger or a synchronous message, the sender first sends only a ready-to-send (RTS) with the envelope and the size.
// Once a receive has matched that, the data moves straight from buffer to buffer in one of three ways:
//
//   - By get. The RTS has a key to the sender's buffer. The receiver reads it, and answers with an ack-to-send (ATS).
//   - By put. The receiver answers with a ready-to-receive (RTR) that has a key to its own buffer. The sender
//     writes that in pieces, and follows each with an ack-to-put (ATP).
//   - By pipeline. The RTR has no key, and the sender streams the data in messages.
//
// Get and put are chosen where the transport does them natively and the message is large enough to gain by it.
// Between neighbours, the receiver chooses between get and pipeline by timing both.
// Only the receiver knows whether an RTS has been matched, so a sender that cancels asks it to withdraw the message.
//
// # Active messages and parts
//
// An RTS may announce an active message in place of a tagged one. [Layer.SendActive] gives it an id and a header, and the
// receiver's [Handler] for that id gets those as an [Incoming], without any matching. Now or later the handler declines the
// message, receives it, or takes it in parts.
//
// Each part is a transfer of its own on both sides, which goes through the same states as a whole message. Its get or its RTR
// has an offset. The send outlasts its parts, and ends with the ATS that the receiver sends once it wants no more.
//
// # A device's memory
//
// Either buffer may lie on a device, and neither side knows the other's kind. An eager message is copied straight between the
// device and the transport's buffer. In a rendezvous, a receiver takes the message in parts into the buffers of a pool, and a
// sender answers each RTR piece by piece from such buffers, unless the transport's own get or put reaches the device.
//
// # Credits
//
// Unexpected messages take the receiver's memory, so each sender has a limit of bytes there. An eager message spends
// credit, and the receiver returns that in batches as the messages are received. Every sender starts with a floor, which
// is an equal share. Where the job is so large that the floor is small, the receiver also lends from a pool.
//
// A sender without enough credit announces even a small message by an RTS, and marks that as an offer. If the pool has
// room, the receiver lends the sender more, and fetches the data without waiting for a receive. If not, it recalls the loans
// of its idlest peers. Until then, or if the sender has reached its ceiling, the data stays with the sender.
//
// # Revoking and closing
//
// [Context.Revoke] fails the unmatched and later messages from some tag upwards, and [Context.RevokeAt] does so on
// a peer. [Context.RevokeAtOthers] does so on all members, along the tree of [Neighbours]. This is how a failed
// collective ends on every rank.
//
// [Context.Close] fails all that is unmatched, and tells only the peers that need to know: those that send in the
// context, and those that have asked to watch it. A process asks once one of its receives from that peer has waited for a while.
// The notice follows the closing process's last message, so all that it sent before can still be received.
//
// # What is left
//
// For the audit with which the world closes, the layer counts the application's messages in flight, tells an [Auditor] of
// those that a closed context drops, and keeps a [Stub] for each request that the application has yet to wait for.
//
// docs/wire-formats.md has the layouts of the messages.
package pml
