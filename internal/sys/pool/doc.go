// Package pool has the containers that let every layer avoid allocating: pools of objects and buffers, tables of
// ids, and queues.
package pool
