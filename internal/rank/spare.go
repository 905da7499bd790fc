package rank

import "github.com/gorun-hpc/mpi/internal/coll"

// Recovery returns the group in which c would shrink, for a communicator that never does. Its collectives work when c's have failed.
func (c *Comm) Recovery() *coll.Group { return &c.recovery }
