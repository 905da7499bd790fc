package pml

import (
	"reflect"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestARequestFitsItsSizeClass(t *testing.T) {
	assert.LessOrEqual(t, reflect.TypeFor[Request]().Size(), uintptr(384))
}

func TestTicketsAreBoundedAndReused(t *testing.T) {
	l := loneLayer(t)
	issue := func(tag int) Ticket { return l.Context(Closable).Issue(nil, SendRequest, 0, 0, tag, 0) }
	var issued []Ticket
	for tag := range maxTickets + 1 {
		issued = append(issued, issue(tag))
	}
	assert.Zero(t, issued[maxTickets])
	for _, ticket := range issued[1:] {
		l.Redeem(ticket)
	}
	issue(7)
	for _, ticket := range issued[1:] {
		l.Redeem(ticket)
	}
	left := slices.Collect(l.Unredeemed())
	if assert.Len(t, left, 2) {
		assert.Equal(t, []int{0, 7}, []int{left[0].Tag, left[1].Tag})
	}
	assert.Len(t, l.tickets.stubs, maxTickets)
}
