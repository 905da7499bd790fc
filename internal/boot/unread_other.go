//go:build !linux

package boot

// outputUnread would report bytes that wait in a pipe, but only Linux tells the writer.
func outputUnread() bool { return false }
