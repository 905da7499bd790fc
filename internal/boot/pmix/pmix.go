//go:build pmix

package pmix

/*
#cgo pkg-config: pmix
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
#include <pmix.h>

#if PMIX_VERSION_MAJOR < 4
#error "the build tag pmix needs PMIx 4.0 or later"
#endif

// libpmix has one client per process.
static pmix_proc_t self;
static volatile int leaving;

static void on_lost(size_t id, pmix_status_t status, const pmix_proc_t *source, pmix_info_t info[], size_t ninfo,
		pmix_info_t results[], size_t nresults, pmix_event_notification_cbfunc_fn_t done, void *data) {
	if (!leaving) {
		fprintf(stderr, "mpi: rank %u lost its connection to the PMIx launcher and exits\n", self.rank);
		_exit(1);
	}
	if (done) done(PMIX_EVENT_ACTION_COMPLETE, NULL, 0, NULL, NULL, data);
}

static pmix_status_t join(pmix_proc_t *proc) {
	static pmix_status_t lost[] = {PMIX_ERR_LOST_CONNECTION};
	pmix_status_t rc = PMIx_Init(&self, NULL, 0);
	if (rc != PMIX_SUCCESS) return rc;
	*proc = self;
	rc = PMIx_Register_event_handler(lost, 1, NULL, 0, on_lost, NULL, NULL);
	return rc < 0 ? rc : PMIX_SUCCESS;
}

static pmix_status_t get(uint32_t rank, const char *key, pmix_value_t **value) {
	pmix_proc_t proc = self;
	proc.rank = rank;
	return PMIx_Get(&proc, key, NULL, 0, value);
}

static pmix_status_t get_number(uint32_t rank, const char *key, uint32_t *n) {
	pmix_value_t *value;
	pmix_status_t rc = get(rank, key, &value);
	if (rc != PMIX_SUCCESS) return rc;
	PMIX_VALUE_GET_NUMBER(rc, value, *n, uint32_t);
	PMIX_VALUE_RELEASE(value);
	return rc;
}

// get_bytes hands the caller bytes to free.
static pmix_status_t get_bytes(uint32_t rank, const char *key, pmix_byte_object_t *bytes) {
	pmix_value_t *value;
	pmix_status_t rc = get(rank, key, &value);
	if (rc != PMIX_SUCCESS) return rc;
	if (value->type == PMIX_BYTE_OBJECT) {
		*bytes = value->data.bo;
		value->data.bo = (pmix_byte_object_t){0};
	} else {
		rc = PMIX_ERR_TYPE_MISMATCH;
	}
	PMIX_VALUE_RELEASE(value);
	return rc;
}

static pmix_status_t put(const char *key, void *bytes, size_t size) {
	pmix_value_t value = {.type = PMIX_BYTE_OBJECT, .data.bo = {bytes, size}};
	pmix_status_t rc = PMIx_Put(PMIX_GLOBAL, key, &value);
	return rc == PMIX_SUCCESS ? PMIx_Commit() : rc;
}

static pmix_status_t fence(void) {
	pmix_info_t collect = {.key = PMIX_COLLECT_DATA, .value = {.type = PMIX_BOOL, .data.flag = true}};
	return PMIx_Fence(NULL, 0, &collect, 1);
}

static void quit(int code, const char *reason) {
	leaving = 1;
	PMIx_Abort(code, reason, NULL, 0);
}

static pmix_status_t leave(void) {
	leaving = 1;
	return PMIx_Finalize(NULL, 0);
}
*/
import "C"

import (
	"context"
	"errors"
	"fmt"
	"time"
	"unsafe"
)

// A Client is the process's connection to the launcher.
type Client struct {
	Rank, Size           int
	LocalRank, LocalSize int
	// Node numbers this rank's host.
	Node int

	self C.pmix_proc_t
}

// Connect joins the job. If the launcher goes away after that, the process exits.
func Connect(ctx context.Context) (*Client, error) {
	c := new(Client)
	if err := call(ctx, "init", c.join); err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Client) join() C.pmix_status_t {
	status := C.join(&c.self)
	rank := c.self.rank
	c.Rank = int(rank)
	number := func(p *int, rank C.uint32_t, key string) {
		if status == C.PMIX_SUCCESS {
			var n C.uint32_t
			status = C.get_number(rank, cString(key), &n)
			*p = int(n)
		}
	}
	number(&c.Size, C.PMIX_RANK_WILDCARD, C.PMIX_JOB_SIZE)
	number(&c.LocalSize, C.PMIX_RANK_WILDCARD, C.PMIX_LOCAL_SIZE)
	number(&c.LocalRank, rank, C.PMIX_LOCAL_RANK)
	number(&c.Node, rank, C.PMIX_NODEID)
	return status
}

// Put publishes a value of this rank's, which others can Get after a Fence.
func (c *Client) Put(ctx context.Context, key string, value []byte) error {
	bytes := C.CBytes(value)
	return call(ctx, "put", func() C.pmix_status_t {
		defer C.free(bytes)
		return C.put(cString(key), bytes, C.size_t(len(value)))
	})
}

// Get returns the value that a rank has Put.
func (c *Client) Get(ctx context.Context, rank int, key string) ([]byte, error) {
	var value []byte
	if err := call(ctx, "get", func() C.pmix_status_t {
		var object C.pmix_byte_object_t
		status := C.get_bytes(C.uint32_t(rank), cString(key), &object) //nolint:gocritic // it flags code that cgo generates
		defer C.free(unsafe.Pointer(object.bytes))
		value = C.GoBytes(unsafe.Pointer(object.bytes), C.int(object.size))
		return status
	}); err != nil {
		return nil, err
	}
	return value, nil
}

// Await returns once a rank has made its first Put, which must be of key. It needs no Fence, and has no time limit.
func (c *Client) Await(ctx context.Context, rank int, key string) error {
	for {
		_, err := c.Get(ctx, rank, key)
		status, _ := errors.AsType[statusError](err)
		// Slurm gives the general error for a timeout on another host, and at times finds nothing of a local rank yet to put.
		if status != C.PMIX_ERR_TIMEOUT && status != C.PMIX_ERROR && status != C.PMIX_ERR_NOT_FOUND {
			return err
		}
		select {
		case <-time.After(100 * time.Millisecond):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// Fence returns when every rank has called it.
func (c *Client) Fence(ctx context.Context) error {
	return call(ctx, "fence", func() C.pmix_status_t { return C.fence() })
}

// Abort has the launcher kill the job.
func (c *Client) Abort(code int, reason string) {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	_ = call(ctx, "abort", func() C.pmix_status_t {
		C.quit(C.int(code), cString(reason))
		return C.PMIX_SUCCESS
	})
}

// Close hangs up if the rank has finished. Otherwise the launcher is left to see its exit as a failure.
func (c *Client) Close(finished bool) error {
	if !finished {
		return nil
	}
	return call(context.Background(), "finalize", func() C.pmix_status_t { return C.leave() })
}

// A statusError is a status other than success.
type statusError C.pmix_status_t

func (e statusError) Error() string { return C.GoString(C.PMIx_Error_string(C.pmix_status_t(e))) }

// call runs f on another goroutine, because libpmix's calls cannot be cancelled.
func call(ctx context.Context, what string, f func() C.pmix_status_t) error {
	done := make(chan C.pmix_status_t, 1)
	go func() { done <- f() }()
	select {
	case status := <-done:
		if status != C.PMIX_SUCCESS {
			return fmt.Errorf("PMIx %s: %w", what, statusError(status))
		}
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// cString returns a C string in Go's memory, for a call that does not keep it.
func cString(s string) *C.char { return (*C.char)(unsafe.Pointer(unsafe.StringData(s + "\x00"))) }
