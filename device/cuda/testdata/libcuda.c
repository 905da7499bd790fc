// A stand-in for NVIDIA's driver, with three GPUs. Their addresses fault, a copy happens only when its stream is
// synchronised, and a call without the right context on its thread fails.
//
// With -DREAL_HEADER and CUDA's include directory, the compiler checks its signatures and constants against cuda.h.

#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#ifdef REAL_HEADER
#include <cuda.h>
#define CONSTANT(name, value) _Static_assert(name == value, #name)
#else
#define CONSTANT(name, value) enum { name = value }
typedef int CUresult, CUdevice, CUpointer_attribute;
typedef unsigned long long CUdeviceptr, CUmemGenericAllocationHandle;
typedef struct CUctx_st *CUcontext;
typedef struct CUstream_st *CUstream;
#endif

CONSTANT(CUDA_SUCCESS, 0);
CONSTANT(CUDA_ERROR_INVALID_VALUE, 1);
CONSTANT(CUDA_ERROR_OUT_OF_MEMORY, 2);
CONSTANT(CUDA_ERROR_NOT_INITIALIZED, 3);
CONSTANT(CUDA_ERROR_NO_DEVICE, 100);
CONSTANT(CUDA_ERROR_INVALID_CONTEXT, 201);
CONSTANT(CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED, 712);
CONSTANT(CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED, 713);
CONSTANT(CU_POINTER_ATTRIBUTE_CONTEXT, 1);
CONSTANT(CU_POINTER_ATTRIBUTE_MEMORY_TYPE, 2);
CONSTANT(CU_POINTER_ATTRIBUTE_IS_MANAGED, 8);
CONSTANT(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, 9);
CONSTANT(CU_MEMORYTYPE_HOST, 1);
CONSTANT(CU_MEMORYTYPE_DEVICE, 2);
CONSTANT(CU_STREAM_NON_BLOCKING, 1);
CONSTANT(CU_MEMHOSTREGISTER_PORTABLE, 1);

// A CUdevice is not its ordinal, so that a mix-up shows.
enum { GPUS = 3, FIRST_HANDLE = 50, MAX_DEPTH = 4 };

struct CUctx_st { _Atomic int retained; };
struct CUstream_st { CUcontext context; char *dst, *src; size_t size; };

enum sort { PLAIN, MANAGED, VIRTUAL, VIRTUAL_ON_HOST, PINNED };

typedef struct range {
	char *start, *content;
	size_t size;
	int ordinal;
	enum sort sort;
	struct range *next;
} range;

static struct CUctx_st primary[GPUS];
static _Thread_local CUcontext stack[MAX_DEPTH];
static _Thread_local int depth;
static _Atomic int initialised, handles, queries, broken;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static range *ranges;

#define REQUIRE(condition, error) if (!(condition)) return error
#define REQUIRE_CONTEXT REQUIRE(!broken, broken); REQUIRE(depth > 0, CUDA_ERROR_INVALID_CONTEXT)

static int current(void) { return stack[depth - 1] - primary; }

// find returns the range around an address, or one of size 0.
static range find(const void *address) {
	range found = {0};
	pthread_mutex_lock(&lock);
	for (range *r = ranges; r != NULL; r = r->next) {
		if ((uintptr_t)address - (uintptr_t)r->start < r->size) {
			found = *r;
			break;
		}
	}
	pthread_mutex_unlock(&lock);
	return found;
}

static void add(range r) {
	pthread_mutex_lock(&lock);
	r.next = ranges;
	ranges = memcpy(malloc(sizeof r), &r, sizeof r);
	pthread_mutex_unlock(&lock);
}

static void drop(const void *start) {
	pthread_mutex_lock(&lock);
	range **at = &ranges;
	while ((*at)->start != start) at = &(*at)->next;
	range *r = *at;
	*at = r->next;
	free(r);
	pthread_mutex_unlock(&lock);
}

// These are for the tests. standin_allocate plays another library.

char *standin_allocate(size_t size, int ordinal, enum sort sort) {
	char *start = mmap(NULL, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	add((range){start, memset(malloc(size), 0xdd, size), size, ordinal, sort});
	return start;
}
int standin_retained(int ordinal) { return primary[ordinal].retained; }
int standin_current(void) { return depth == 0 ? -1 : current(); }
int standin_handles(void) { return handles; }
int standin_queries(void) { return queries; }
void standin_break(int error) { broken = error; }

CUresult cuInit(unsigned flags) {
	const char *visible = getenv("CUDA_VISIBLE_DEVICES");
	REQUIRE(flags == 0, CUDA_ERROR_INVALID_VALUE);
	REQUIRE(visible == NULL || *visible != 0, CUDA_ERROR_NO_DEVICE);
	initialised = 1;
	return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text) {
	*text = error == CUDA_ERROR_OUT_OF_MEMORY ? "out of memory" : NULL;
	return *text == NULL ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int *count) {
	REQUIRE(initialised, CUDA_ERROR_NOT_INITIALIZED);
	*count = GPUS;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
	*device = FIRST_HANDLE + ordinal;
	return CUDA_SUCCESS;
}

CUresult cuDeviceGetPCIBusId(char *id, int size, CUdevice device) {
	snprintf(id, size, "00000000:%02X:00.0", 0x3b + device - FIRST_HANDLE);
	return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
	REQUIRE(device >= FIRST_HANDLE && device < FIRST_HANDLE + GPUS, CUDA_ERROR_INVALID_VALUE);
	*context = &primary[device - FIRST_HANDLE];
	(*context)->retained++;
	return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent_v2(CUcontext context) {
	REQUIRE(context != NULL && context->retained && depth < MAX_DEPTH, CUDA_ERROR_INVALID_CONTEXT);
	stack[depth++] = context;
	return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent_v2(CUcontext *context) {
	REQUIRE(depth > 0, CUDA_ERROR_INVALID_CONTEXT);
	*context = stack[--depth];
	return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned n, CUpointer_attribute *attributes, void **data, CUdeviceptr address) {
	queries++;
	REQUIRE(!broken, broken);
	range r = find((void *)address);
	for (unsigned i = 0; i < n; i++) {
		switch ((int)attributes[i]) {
		case CU_POINTER_ATTRIBUTE_CONTEXT:
			*(CUcontext *)data[i] = r.size == 0 || r.sort == VIRTUAL || r.sort == VIRTUAL_ON_HOST ? NULL : &primary[r.ordinal];
			break;
		case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
			*(unsigned *)data[i] = r.size == 0 ? 0 : r.sort >= VIRTUAL_ON_HOST ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
			break;
		case CU_POINTER_ATTRIBUTE_IS_MANAGED:
			*(unsigned *)data[i] = r.sort == MANAGED;
			break;
		case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
			*(int *)data[i] = r.size == 0 ? -2 : r.ordinal;
			break;
		default:
			return CUDA_ERROR_INVALID_VALUE;
		}
	}
	return CUDA_SUCCESS;
}

CUresult cuMemRetainAllocationHandle(CUmemGenericAllocationHandle *handle, void *address) {
	range r = find(address);
	REQUIRE(r.sort == VIRTUAL || r.sort == VIRTUAL_ON_HOST, CUDA_ERROR_INVALID_VALUE);
	*handle = (uintptr_t)r.start;
	handles++;
	return CUDA_SUCCESS;
}

CUresult cuMemRelease(CUmemGenericAllocationHandle handle) {
	REQUIRE(find((void *)handle).size > 0, CUDA_ERROR_INVALID_VALUE);
	handles--;
	return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
	REQUIRE_CONTEXT;
	REQUIRE(size > 0, CUDA_ERROR_INVALID_VALUE);
	REQUIRE(size <= 1 << 30, CUDA_ERROR_OUT_OF_MEMORY);
	*address = (uintptr_t)standin_allocate(size, current(), PLAIN);
	return CUDA_SUCCESS;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
	REQUIRE_CONTEXT;
	range r = find((void *)address);
	REQUIRE(r.start == (char *)address && r.sort <= MANAGED, CUDA_ERROR_INVALID_VALUE);
	drop(r.start);
	munmap(r.start, r.size);
	free(r.content);
	return CUDA_SUCCESS;
}

CUresult cuMemHostRegister_v2(void *host, size_t size, unsigned flags) {
	REQUIRE_CONTEXT;
	REQUIRE(flags == CU_MEMHOSTREGISTER_PORTABLE, CUDA_ERROR_INVALID_VALUE);
	REQUIRE(find(host).size == 0, CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
	add((range){host, host, size, current(), PINNED});
	return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *host) {
	REQUIRE_CONTEXT;
	range r = find(host);
	REQUIRE(r.start == host && r.sort == PINNED, CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED);
	drop(host);
	return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
	REQUIRE_CONTEXT;
	REQUIRE(flags == CU_STREAM_NON_BLOCKING, CUDA_ERROR_INVALID_VALUE);
	*stream = calloc(1, sizeof **stream);
	(*stream)->context = stack[depth - 1];
	return CUDA_SUCCESS;
}

// content returns where the bytes at an address are kept, or NULL if the current context cannot copy them.
static char *content(CUdeviceptr address, size_t size) {
	range r = find((void *)address);
	if (r.size == 0) return (char *)address;
	size_t offset = (char *)address - r.start;
	return size > r.size - offset || (r.sort == VIRTUAL && r.ordinal != current()) ? NULL : r.content + offset;
}

CUresult cuMemcpyAsync(CUdeviceptr dst, CUdeviceptr src, size_t size, CUstream stream) {
	REQUIRE_CONTEXT;
	REQUIRE(stream != NULL && stream->context == stack[depth - 1], CUDA_ERROR_INVALID_CONTEXT);
	char *to = content(dst, size), *from = content(src, size);
	REQUIRE(stream->size == 0 && to != NULL && from != NULL, CUDA_ERROR_INVALID_VALUE);
	*stream = (struct CUstream_st){stream->context, to, from, size};
	return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
	REQUIRE_CONTEXT;
	REQUIRE(stream != NULL && stream->context == stack[depth - 1], CUDA_ERROR_INVALID_CONTEXT);
	memcpy(stream->dst, stream->src, stream->size);
	stream->size = 0;
	return CUDA_SUCCESS;
}
