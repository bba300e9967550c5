// A stand-in for an OpenCL driver that imports DMA-BUFs. It wraps the ICD loader, and has the ways
// of Intel's driver: it lists no extension for the type, refuses a list of devices, and may leave
// the descriptor open.
//
// It maps the descriptor, and copies between that map and a buffer at each acquire and release. So
// a missing acquire, release or wait shows as wrong pixels.
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl_ext.h>
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define LOADER(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

// What the tests set and read. It is `Controls` in driver.rs.
struct {
    _Atomic int is_on, refuses, closes, imports, live;
} stand_in;

typedef struct Import {
    cl_mem buffer;
    void *map;
    size_t size;
    struct Import *next;
} Import;

static Import *imports;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static cl_int answer(const void *bytes, size_t count, size_t room, void *value, size_t *size) {
    if (value && room < count) return CL_INVALID_VALUE;
    if (value) memcpy(value, bytes, count);
    if (size) *size = count;
    return CL_SUCCESS;
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void *value,
                       size_t *size) {
    static const char extensions[] = "cl_khr_external_memory";
    static const cl_uint type = CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR;
    if (stand_in.is_on && name == CL_DEVICE_EXTENSIONS)
        return answer(extensions, sizeof extensions, room, value, size);
    if (stand_in.is_on && name == CL_DEVICE_EXTERNAL_MEMORY_IMPORT_HANDLE_TYPES_KHR)
        return answer(&type, sizeof type, room, value, size);
    return LOADER(clGetDeviceInfo)(device, name, room, value, size);
}

static void forget(cl_mem buffer, void *data) {
    (void)buffer;
    Import *import = data, **link = &imports;
    pthread_mutex_lock(&lock);
    while (*link != import) link = &(*link)->next;
    *link = import->next;
    pthread_mutex_unlock(&lock);
    munmap(import->map, import->size);
    free(import);
    stand_in.live--;
}

cl_mem clCreateBufferWithProperties(cl_context context, const cl_mem_properties *properties,
                                    cl_mem_flags flags, size_t size, void *host, cl_int *status) {
    *status = CL_INVALID_PROPERTY;
    if (stand_in.refuses || properties[0] != CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR || properties[2])
        return NULL;
    const int fd = properties[1];
    void *map = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (map == MAP_FAILED) return NULL;
    if (stand_in.closes) close(fd);

    const cl_mem buffer = clCreateBuffer(context, flags, size, host, status);
    Import *import = malloc(sizeof *import);
    pthread_mutex_lock(&lock);
    *import = (Import){buffer, map, size, imports};
    imports = import;
    pthread_mutex_unlock(&lock);
    clSetMemObjectDestructorCallback(buffer, forget, import);
    stand_in.imports++;
    stand_in.live++;
    return buffer;
}

static Import import_of(cl_mem buffer) {
    pthread_mutex_lock(&lock);
    const Import *import = imports;
    while (import->buffer != buffer) import = import->next;
    pthread_mutex_unlock(&lock);
    return *import;
}

static cl_int acquire(cl_command_queue queue, cl_uint count, const cl_mem *buffers, cl_uint waits,
                      const cl_event *awaited, cl_event *event) {
    if (count != 1) return CL_INVALID_VALUE;
    const Import it = import_of(*buffers);
    return clEnqueueWriteBuffer(queue, it.buffer, CL_FALSE, 0, it.size, it.map, waits, awaited, event);
}

static cl_int release(cl_command_queue queue, cl_uint count, const cl_mem *buffers, cl_uint waits,
                      const cl_event *awaited, cl_event *event) {
    if (count != 1) return CL_INVALID_VALUE;
    const Import it = import_of(*buffers);
    return clEnqueueReadBuffer(queue, it.buffer, CL_FALSE, 0, it.size, it.map, waits, awaited, event);
}

void *clGetExtensionFunctionAddressForPlatform(cl_platform_id platform, const char *name) {
    if (!strcmp(name, "clEnqueueAcquireExternalMemObjectsKHR")) return acquire;
    if (!strcmp(name, "clEnqueueReleaseExternalMemObjectsKHR")) return release;
    return LOADER(clGetExtensionFunctionAddressForPlatform)(platform, name);
}
