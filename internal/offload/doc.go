// Package offload runs a DPU worker, which executes appends, scatters and tagged messages in place of their target rank.
//
// It assembles the worker from package worker and the plugins rdmo and tagged, and runs it for the length of a job.
// InstallWorker puts one inside a rank. A Standalone has transports of its own, and usually a process of its own, which a
// launcher or godpu starts. Launchers start and stop it over a Session. It has a shard for each of its threads, and a
// Roster says which of them serves each rank.
//
// Ranks talk to the worker through package client, in the formats of package wire. The worker communicates as a rank
// does, through packages pml, rma and bml.
package offload
