package offload_test

import (
	"cmp"
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/gorun-hpc/mpi/btl"
	"github.com/gorun-hpc/mpi/internal/bml"
	"github.com/gorun-hpc/mpi/internal/bml/progress"
	"github.com/gorun-hpc/mpi/internal/bml/tags"
	"github.com/gorun-hpc/mpi/internal/offload"
	"github.com/gorun-hpc/mpi/internal/offload/client"
	"github.com/gorun-hpc/mpi/internal/offload/wire"
	"github.com/gorun-hpc/mpi/internal/rma"
	"github.com/gorun-hpc/mpi/internal/settings"
	"github.com/gorun-hpc/mpi/internal/sys/raw"
	"github.com/gorun-hpc/mpi/internal/sys/shm"
	"github.com/gorun-hpc/mpi/pml"
)

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(m, goleak.IgnoreAnyFunction("os/signal.NotifyContext.func1")) // which fuzzing leaves
}

// patience bounds waits for what must happen.
const patience = 30 * time.Second

// A rig is a worker, a client and two initiators, which speak to it in raw messages over TCP.
// The worker maps the regions that have a handle. For the others it needs the client, which a test can stall.
type rig struct {
	t            *testing.T
	worker       *offload.Standalone
	client, a, b *process
}

const (
	clientID = 7
	workerID = 3
)

type process struct {
	*bml.Process
	t        *testing.T
	messages *pml.Layer
	port     *client.Port
	replies  []wire.Reply
	news     progress.Signal
	flushes  uint64
	// stalled says that the test holds the lock.
	stalled, dead bool
}

func newRig(t *testing.T) *rig { return newRigWith(t, settings.Values{}) }

func newRigWith(t *testing.T, values settings.Values) *rig {
	r := newBareRig(t, values)
	r.must(wire.Command{Type: wire.QueueCreate, Address: r.a.Address()})
	r.must(wire.Command{Type: wire.QueueCreate, Address: r.b.Address()})
	// A stalled process could not finish connecting.
	r.a.sync()
	r.b.sync()
	return r
}

// newBareRig returns a rig whose client has admitted nobody.
func newBareRig(t *testing.T, values settings.Values) *rig {
	values[settings.BTL] = cmp.Or(values[settings.BTL], "tcp")
	worker, err := offload.StartStandalone(offload.Spec{Ranks: 3, LocalSize: 1, Host: "here", InProcess: true, Settings: values})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, worker.Close()) })
	var all [3]*process
	for i := range all {
		all[i] = newProcess(t, btl.PeerID(i), values, worker.Roster().For(0))
	}
	r := &rig{t, worker, all[0], all[1], all[2]}
	r.must(wire.Command{Type: wire.ClientInit, ID: clientID, Address: r.client.Address()})
	return r
}

func newProcess(t *testing.T, id btl.PeerID, values settings.Values, workerAddress []byte) *process {
	proc, err := bml.Open(bml.Config{Self: id, Ranks: 3, Host: "here", InProcess: true, Settings: values})
	require.NoError(t, err)
	p := &process{Process: proc, t: t, port: client.NewPort(proc, workerID)}
	p.messages, err = pml.New(proc)
	require.NoError(t, err)
	_, err = proc.Introduce(workerAddress)
	require.NoError(t, err)
	rma.NewUpdater(proc)
	proc.Handle(tags.RDMOReply, func(_ btl.PeerID, msg []byte) error {
		reply, err := wire.ParseReply(msg)
		reply.Data = slices.Clone(reply.Data)
		p.replies = append(p.replies, reply)
		p.news.Broadcast()
		return err
	})
	proc.Start(nil)
	t.Cleanup(p.die)
	return p
}

// stall keeps a process from reading anything, until resume. It can still send.
func (p *process) stall() {
	p.Engine.Lock()
	p.stalled = true
}

func (p *process) resume() {
	if p.stalled {
		p.stalled = false
		p.Engine.Unlock()
	}
}

func (p *process) die() {
	p.resume()
	if !p.dead {
		p.dead = true
		require.NoError(p.t, p.Close())
	}
}

// do runs f under the lock, and pushes what it sent.
func (p *process) do(f func()) {
	if !p.stalled {
		p.Engine.Lock()
		defer p.Engine.Unlock()
	}
	f()
	p.Engine.Push()
}

// until waits, under the lock, for a condition that replies and answers bring about.
func (p *process) until(done func() bool) {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	p.do(func() {
		for !done() {
			require.NoError(p.t, p.Engine.Wait(ctx, &p.news, progress.Label("the worker")))
		}
	})
}

type answer struct {
	p     *process
	count int
	body  []byte
	err   error
}

func (p *process) command(plugin wire.PluginID, client uint64, body []byte) *answer {
	a := &answer{p: p}
	p.do(func() {
		p.port.Send(plugin, client, body, func(body []byte, err error) {
			a.count, a.body, a.err = a.count+1, slices.Clone(body), err
			p.news.Broadcast()
		})
	})
	return a
}

func (a *answer) wait() ([]byte, error) {
	a.p.t.Helper()
	a.p.until(func() bool { return a.count > 0 })
	return a.body, a.err
}

func (a *answer) status() error {
	a.p.t.Helper()
	_, err := a.wait()
	return err
}

func (r *rig) start(cmd wire.Command) *answer {
	return r.client.command(wire.PluginRDMO, clientID, cmd.Append(nil))
}

// must has the client issue a command, and returns the id in its notification.
func (r *rig) must(cmd wire.Command) uint64 {
	r.t.Helper()
	body, err := r.start(cmd).wait()
	require.NoError(r.t, err)
	n, err := wire.ParseNotification(body)
	require.NoError(r.t, err)
	require.Equal(r.t, cmd.Type, n.Type)
	return n.ID
}

// guard is the number of bytes after a region that nothing may touch.
const guard = 64

type region struct {
	owner     *process
	whole     []byte
	key, base uint64
	*bml.Region
}

// expose registers new memory with a process's transports. With mapped set, the worker can map it.
func (p *process) expose(size int, mapped bool) *region {
	segment, err := shm.Create("test", size+guard)
	require.NoError(p.t, err)
	p.t.Cleanup(func() {
		segment.CloseFile()
		shm.Retire(segment.Bytes)
	})
	memory := btl.Memory{Bytes: segment.Bytes[:size]}
	if mapped {
		memory.File = segment.File
	}
	reg := &region{owner: p, whole: segment.Bytes, base: raw.Address(segment.Bytes)}
	p.do(func() { reg.Region, err = p.Register(memory) })
	require.NoError(p.t, err)
	return reg
}

func (r *rig) register(size int, mapped bool) *region {
	reg := r.client.expose(size, mapped)
	reg.key = r.must(client.RegisterCommand(reg.Region))
	return reg
}

// bytes returns a copy of the region and its guard.
func (reg *region) bytes() (b []byte) {
	reg.owner.do(func() { b = slices.Clone(reg.whole) })
	return b
}

// A log is a tail and the region that it points into.
type log struct {
	wire.Tail
	pointer, data *region
}

func (r *rig) newLog(size int, tailMapped, dataMapped bool) *log {
	l := &log{pointer: r.register(16, tailMapped), data: r.register(size, dataMapped)}
	l.Tail = wire.Tail{Address: l.pointer.base, PointerKey: l.pointer.key, DataKey: l.data.key}
	l.set(0)
	return l
}

func (l *log) set(offset int) {
	l.data.owner.do(func() { raw.Word64(l.pointer.whole).Store(l.data.base + uint64(offset)) })
}

func (l *log) len() int { return int(raw.Word64(l.pointer.whole).Load() - l.data.base) }

func (l *log) String() string { return string(l.data.bytes()[:l.len()]) }

func (l *log) append(text string) wire.Request {
	return wire.Request{Op: wire.Append, Tail: l.Tail, Payload: []byte(text)}
}

func scatter(items ...wire.IOV) wire.Request {
	req := wire.Request{Op: wire.Scatter, Count: uint64(len(items))}
	for _, item := range items {
		req.Payload = item.Append(req.Payload)
	}
	return req
}

func (reg *region) write(offset int, text string) wire.IOV {
	return wire.IOV{Address: reg.base + uint64(offset), Key: reg.key, Data: []byte(text)}
}

func fenced(req wire.Request) wire.Request {
	req.Flags |= wire.Fence
	return req
}

// encode returns a request's bytes. Unless it names another client, it is for the rig's.
func encode(req wire.Request) []byte {
	if req.Client == 0 {
		req.Client = clientID
	}
	b := make([]byte, max(req.Op.HeaderSize(), wire.CommonSize))
	req.PutHeader(b)
	return append(b, req.Payload...)
}

func (p *process) sendRaw(tag btl.Tag, msg []byte) {
	p.do(func() { p.Peer(workerID).Send(tag, msg) })
}

func (p *process) send(requests ...wire.Request) {
	for _, req := range requests {
		p.sendRaw(tags.RDMO, encode(req))
	}
}

// flush flushes stream 0, and returns the refusals since the previous flush.
func (p *process) flush() []error {
	p.t.Helper()
	return p.flushStream(0)
}

// sync returns once the worker has seen all that p has sent, even if it has had to queue some.
func (p *process) sync() {
	p.t.Helper()
	p.flushStream(99)
}

func (p *process) flushStream(stream uint32) (refusals []error) {
	p.t.Helper()
	p.flushes++
	p.send(wire.Request{Op: wire.Flush, Flags: wire.Fence, Stream: stream, Count: p.flushes})
	p.until(func() bool {
		return slices.ContainsFunc(p.replies, func(r wire.Reply) bool { return r.Kind <= wire.StreamFlushed && r.ID == p.flushes })
	})
	p.do(func() {
		p.replies = slices.DeleteFunc(p.replies, func(r wire.Reply) bool {
			if r.Stream == stream && r.Kind == wire.Refused {
				refusals = append(refusals, r.Status.Err())
			}
			return r.Stream == stream
		})
	})
	return refusals
}

// announce starts a large append.
func (p *process) announce(l *log, record []byte) *pml.Request {
	return p.announceAs(encode(wire.Request{Op: wire.LargeAppend, Tail: l.Tail}), record)
}

func (p *process) announceAs(header, record []byte) (send *pml.Request) {
	p.do(func() { send = p.messages.SendActive(workerID, tags.RDMO, header, record) })
	return send
}

// await returns the result of a send, which it cancels if ctx ends.
func (p *process) await(ctx context.Context, send *pml.Request) (err error) {
	p.do(func() { _, err = send.Wait(ctx, send.Generation()) })
	return err
}

// eachMapping runs f with a worker that maps the client's memory, and with one that does not.
func eachMapping(t *testing.T, f func(t *testing.T, r *rig, mapped bool)) {
	t.Run("mapped", func(t *testing.T) { f(t, newRig(t), true) })
	t.Run("unmapped", func(t *testing.T) { f(t, newRig(t), false) })
}

func (r *rig) holds(name string, n int) {
	r.t.Helper()
	require.Eventually(r.t, func() bool { return r.worker.Held()[name] == n }, patience, time.Millisecond, "%d %s", n, name)
}
