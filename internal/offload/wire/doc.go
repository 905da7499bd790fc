// Package wire defines the messages that a DPU worker exchanges with its clients and with initiators. Package client on
// one side and the worker's plugins on the other both use it. It sends nothing itself.
//
// "Upstream" marks what has the layout of the DOCA UROM protocol, and the rest are extensions. All numbers are
// little-endian, and docs/dpu-protocol.md has the tables.
package wire
