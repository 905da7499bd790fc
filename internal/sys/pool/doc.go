// Package pool has containers that reuse their memory: pools of objects and buffers, tables of ids, and queues.
package pool
