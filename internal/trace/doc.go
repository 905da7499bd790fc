// Package trace records what a process does and gets that to the user: the timeline of gorun --trace, the counters of
// --stats, and CPU profiles.
//
// Every layer of a rank or a worker adds events to a Recorder and counts operations in Counters. The process's Feed
// sends what has been recorded, as Samples, to the Files that write it. Those belong to gorun, or to the rank itself
// under another launcher. The package knows nothing about how ranks communicate.
package trace
