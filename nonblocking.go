package mpi

import "github.com/gorun-hpc/mpi/internal/coll"

// Ibarrier starts a [Comm.Barrier].
//
// Like every nonblocking collective, it goes on while the rank computes. Collectives on a communicator match in the
// order in which they were started, blocking or not. Any number may be in flight, and they may be waited for in any order.
func (c *Comm) Ibarrier() Request {
	return c.start(&coll.Operation{Signature: coll.Signature{Kind: coll.KindBarrier}})
}

// Ibcast starts a [Bcast]. As in every nonblocking collective, a buffer that is written must be left alone, and one that is
// only read must stay unchanged, until the request has been waited for. See also [Comm.Ibarrier].
func Ibcast[T any](c *Comm, buf []T, root int) Request {
	return c.start(bcast(new(coll.Operation), c, buf, root))
}

// Iallreduce starts an [Allreduce]. Its result has the same bits.
func Iallreduce[T any](c *Comm, send, recv []T, op Op) Request {
	return c.start(allreduce(byOp(op), send, recv))
}

// Ireduce starts a [Reduce].
func Ireduce[T any](c *Comm, send, recv []T, op Op, root int) Request {
	return c.start(reduce(byOp(op), c, send, recv, root))
}

// IreduceScatter starts a [ReduceScatter].
func IreduceScatter[T any](c *Comm, send, recv []T, op Op) Request {
	return c.start(reduceScatter(byOp(op), c, send, recv))
}

// IreduceScatterv starts a [ReduceScatterv].
func IreduceScatterv[T any](c *Comm, send [][]T, recv []T, op Op) Request {
	return c.start(reduceScatterv(byOp(op), c, send, recv))
}

// Iscan starts a [Scan].
func Iscan[T any](c *Comm, send, recv []T, op Op) Request {
	return c.start(scan(byOp(op), coll.KindScan, send, recv))
}

// Iexscan starts an [Exscan].
func Iexscan[T any](c *Comm, send, recv []T, op Op) Request {
	return c.start(scan(byOp(op), coll.KindExscan, send, recv))
}

// Igather starts a [Gather].
func Igather[T any](c *Comm, send, recv []T, root int) Request {
	return c.start(gather(new(coll.Operation), c, send, recv, root))
}

// Igatherv starts a [Gatherv].
func Igatherv[T any](c *Comm, send []T, recv [][]T, root int) Request {
	return c.start(gatherv(new(coll.Operation), c, send, recv, root))
}

// Iscatter starts a [Scatter].
func Iscatter[T any](c *Comm, send, recv []T, root int) Request {
	return c.start(scatter(new(coll.Operation), c, send, recv, root))
}

// Iscatterv starts a [Scatterv].
func Iscatterv[T any](c *Comm, send [][]T, recv []T, root int) Request {
	return c.start(scatterv(new(coll.Operation), c, send, recv, root))
}

// Iallgather starts an [Allgather].
func Iallgather[T any](c *Comm, send, recv []T) Request {
	return c.start(allgather(new(coll.Operation), c, send, recv))
}

// Iallgatherv starts an [Allgatherv].
func Iallgatherv[T any](c *Comm, send []T, recv [][]T) Request {
	return c.start(allgatherv(new(coll.Operation), c, send, recv))
}

// Ialltoall starts an [Alltoall].
func Ialltoall[T any](c *Comm, send, recv []T) Request {
	return c.start(alltoall(new(coll.Operation), c, send, recv))
}

// Ialltoallv starts an [Alltoallv].
func Ialltoallv[T any](c *Comm, send, recv [][]T) Request {
	return c.start(alltoallv(new(coll.Operation), c, send, recv))
}
