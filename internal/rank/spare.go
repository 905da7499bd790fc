package rank

import "github.com/gorun-hpc/mpi/internal/coll"

// Spare returns the group in which c would shrink, for a communicator that never does. Its collectives work when c's have failed.
func (c *Comm) Spare() *coll.Group { return &c.recovery }
