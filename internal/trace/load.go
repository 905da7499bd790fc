package trace

import "time"

// A Stall is the time for which a rank's appends, scatters, pushes and their flushes have waited for one target.
type Stall struct {
	// On is the target's rank in the world.
	On int
	// Consumer is the time during which the target's queue was full, and Worker all other time.
	Consumer, Worker time.Duration
}

// A Fill is the high-water mark of something that has room for Limit bytes.
type Fill struct{ Peak, Limit int }

// A QueueLoad sums up a rank's queues.
type QueueLoad struct {
	// Unread is that of the queue that came nearest to being full. Emitted counts the records that waited to leave.
	Unread, Emitted Fill
	// Consuming is the time that the consumers have run.
	Consuming time.Duration
}
