package pml

// A Handler takes the active messages with one id that come by rendezvous.
type Handler interface{}
