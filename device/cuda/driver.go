package cuda

import (
	"fmt"
	"runtime"
	"unsafe"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

// The types of cuda.h.
type (
	result  int32   // CUresult
	handle  int32   // CUdevice
	context uintptr // CUcontext
	stream  uintptr // CUstream
)

// Its constants.
const (
	success             result = 0
	errorInvalidValue   result = 1
	errorNoDevice       result = 100
	errorInvalidContext result = 201

	attributeContext       = 1
	attributeMemoryType    = 2
	attributeIsManaged     = 8
	attributeDeviceOrdinal = 9

	memoryTypeHost   = 1
	memoryTypeDevice = 2

	streamNonBlocking    = 1
	hostRegisterPortable = 1
)

// A driver holds the functions of libcuda. A CUdeviceptr is a *byte wherever it may be Go's memory, which purego then keeps
// in place for the call.
type driver struct {
	init                      func(flags uint32) result
	getErrorString            func(r result, text **byte) result
	deviceGetCount            func(count *int32) result
	deviceGet                 func(h *handle, ordinal int32) result
	deviceGetPCIBusID         func(id *byte, size int32, h handle) result
	devicePrimaryCtxRetain    func(c *context, h handle) result
	ctxPushCurrent            func(c context) result
	ctxPopCurrent             func(c *context) result
	pointerGetAttributes      func(n uint32, attributes *int32, values *unsafe.Pointer, address uintptr) result
	memRetainAllocationHandle func(allocation *uint64, address uintptr) result
	memRelease                func(allocation uint64) result
	memAlloc                  func(address *uintptr, size uintptr) result
	memFree                   func(address uintptr) result
	memHostRegister           func(host *byte, size uintptr, flags uint32) result
	memHostUnregister         func(host *byte) result
	streamCreate              func(s *stream, flags uint32) result
	streamSynchronize         func(s stream) result
	memcpyAsync               func(dst, src *byte, size uintptr, s stream) result
}

const library = "libcuda.so.1"

func loadDriver() (*driver, error) {
	// The loader keeps the reason for a failure with the thread.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	lib, err := purego.Dlopen(library, purego.RTLD_NOW|purego.RTLD_LOCAL)
	if err != nil {
		return nil, fmt.Errorf("%w: cannot load NVIDIA's driver: %w", ErrNoGPU, err)
	}
	d := new(driver)
	// Where cuda.h renames a function to _v2, the symbol with the plain name is an older one that behaves differently.
	for name, function := range map[string]any{
		"cuInit":                      &d.init,
		"cuGetErrorString":            &d.getErrorString,
		"cuDeviceGetCount":            &d.deviceGetCount,
		"cuDeviceGet":                 &d.deviceGet,
		"cuDeviceGetPCIBusId":         &d.deviceGetPCIBusID,
		"cuDevicePrimaryCtxRetain":    &d.devicePrimaryCtxRetain,
		"cuCtxPushCurrent_v2":         &d.ctxPushCurrent,
		"cuCtxPopCurrent_v2":          &d.ctxPopCurrent,
		"cuPointerGetAttributes":      &d.pointerGetAttributes,
		"cuMemRetainAllocationHandle": &d.memRetainAllocationHandle,
		"cuMemRelease":                &d.memRelease,
		"cuMemAlloc_v2":               &d.memAlloc,
		"cuMemFree_v2":                &d.memFree,
		"cuMemHostRegister_v2":        &d.memHostRegister,
		"cuMemHostUnregister":         &d.memHostUnregister,
		"cuStreamCreate":              &d.streamCreate,
		"cuStreamSynchronize":         &d.streamSynchronize,
		"cuMemcpyAsync":               &d.memcpyAsync,
	} {
		symbol, err := purego.Dlsym(lib, name)
		if err != nil {
			return nil, fmt.Errorf("NVIDIA's driver has to be for CUDA 11 or later: %w", err)
		}
		purego.RegisterFunc(function, symbol)
	}
	return d, nil
}

// check returns the error for the result of a call.
func (d *driver) check(call string, r result) error {
	if r == success {
		return nil
	}
	var text *byte
	if d.getErrorString(r, &text) != success {
		return fmt.Errorf("%s: CUDA error %d", call, r)
	}
	return fmt.Errorf("%s: %s (CUDA error %d)", call, unix.BytePtrToString(text), r)
}

// attributes is what the driver knows of an address. memoryType is 0 if that is nothing.
type attributes struct {
	context    context
	memoryType uint32
	managed    uint32
	ordinal    int32
}

// attributesOf needs no current context.
func (d *driver) attributesOf(address uintptr) (attributes, result) {
	a := new(attributes)
	// C is given pointers to it inside other memory of Go's.
	var pinner runtime.Pinner
	pinner.Pin(a)
	defer pinner.Unpin()
	asked := [...]int32{attributeContext, attributeMemoryType, attributeIsManaged, attributeDeviceOrdinal}
	values := [...]unsafe.Pointer{unsafe.Pointer(&a.context), unsafe.Pointer(&a.memoryType), unsafe.Pointer(&a.managed), unsafe.Pointer(&a.ordinal)}
	r := d.pointerGetAttributes(uint32(len(asked)), &asked[0], &values[0], address)
	return *a, r
}

// isVirtual reports whether cuMemMap has mapped the address.
func (d *driver) isVirtual(address uintptr) bool {
	var allocation uint64
	if d.memRetainAllocationHandle(&allocation, address) != success {
		return false
	}
	d.memRelease(allocation)
	return true
}
