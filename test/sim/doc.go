// Package sim holds only tests: a seeded simulation of whole jobs in one process.
//
// The library runs unchanged, in a testing/synctest bubble, over a transport whose
// every delivery is a decision of one driver goroutine. The driver takes one step,
// waits until all goroutines are blocked again, and takes the next. A step delivers
// some messages, fills or frees a link, lets a rank make one call, advances the
// clock by a tick, kills a rank, or tells of its death. What the calls return, and
// what the windows then hold, is checked against a serial model. A job in which no
// step changes anything has hung.
//
// TestDisruption runs a second kind of job, in which a step may also cancel a call,
// have another goroutine flush, close a window, queue or communicator, or kill the
// worker. Each write carries a new, larger stamp. Whenever a call returns nil, the
// targets' memory must hold all that it covers; an error needs a cause among the
// disruptions; and every buffer is poisoned as its call returns, and must stay so.
//
// TestAgreement and TestRevocation run larger jobs that do nothing but shrink, or fail a collective. Any number of ranks
// die in those, and each rank is told of each death at a step of its own.
//
// A seed fixes the job's shape, each rank's calls, and all of the driver's choices.
// It does not fix how, within one step, a rank's goroutine interleaves with its
// background goroutine, nor the order in which the library walks its maps after a
// death. Those could change what is sent, so TestReplay runs jobs twice and compares
// the steps, with the tag and size of every message.
//
//	go test ./test/sim -run Simulation -seeds 5000
//	go test ./test/sim -run Simulation -seed 17 -v
//	go test ./test/sim -run Disruption -seed 17 -v
package sim
