package job

// newPipeSource returns a source that consumes what it shows, because macOS has no tee(2).
func newPipeSource(fd int) inputSource { return plainSource(fd) }
