// A stand-in for other people's OpenCL drivers, in front of the ICD loader.
//
// It imports DMA-BUFs in the ways of Intel's driver: it lists no extension for the type, refuses a
// list of devices, and may leave the descriptor open. It maps the descriptor, and copies between
// that map and a buffer at each acquire and release. So a missing acquire, release or wait shows as
// wrong pixels.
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

// These two are `Driver` and `Controls` in stand_in.rs.
enum {
    MAPS, COPIES, IMPORTS, IMPORTS_AND_CLOSES, REFUSES,
    FIRST_DEVICE_IS_WRONG, LISTS_ONE_GPU_TWICE, KEEPS_NO_PROGRAMS
};
struct {
    _Atomic int driver, version, imports, live, compilations, waits;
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

#define ANSWER_IF(condition, it) \
    if (condition) return answer(&it, sizeof it, room, value, size)

static int is_wrong(cl_device_id device) {
    cl_platform_id platform;
    cl_device_id first;
    if (stand_in.driver != FIRST_DEVICE_IS_WRONG) return 0;
    LOADER(clGetDeviceInfo)(device, CL_DEVICE_PLATFORM, sizeof platform, &platform, NULL);
    clGetDeviceIDs(platform, CL_DEVICE_TYPE_ALL, 1, &first, NULL);
    return device == first;
}

cl_int clGetPlatformInfo(cl_platform_id platform, cl_platform_info name, size_t room, void *value,
                         size_t *size) {
    ANSWER_IF(stand_in.driver == KEEPS_NO_PROGRAMS && name == CL_PLATFORM_NAME, "A stand-in");
    return LOADER(clGetPlatformInfo)(platform, name, room, value, size);
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info name, size_t room, void *value,
                       size_t *size) {
    const int driver = stand_in.driver, is_importer = driver >= IMPORTS && driver <= REFUSES;
    const cl_uint dma_buf = CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR;
    const cl_device_type gpu = CL_DEVICE_TYPE_GPU;
    const char version[] = {'0' + stand_in.version, 0}, uuid[CL_UUID_SIZE_KHR] = {1};
    ANSWER_IF(is_importer && name == CL_DEVICE_EXTENSIONS, "cl_khr_external_memory");
    ANSWER_IF(is_importer && name == CL_DEVICE_EXTERNAL_MEMORY_IMPORT_HANDLE_TYPES_KHR, dma_buf);
    ANSWER_IF(driver == LISTS_ONE_GPU_TWICE && name == CL_DEVICE_TYPE, gpu);
    ANSWER_IF(driver == LISTS_ONE_GPU_TWICE && name == CL_DEVICE_EXTENSIONS, "cl_khr_device_uuid");
    ANSWER_IF(driver == LISTS_ONE_GPU_TWICE && name == CL_DEVICE_UUID_KHR, uuid);
    ANSWER_IF(driver == KEEPS_NO_PROGRAMS && name == CL_DRIVER_VERSION, version);
    ANSWER_IF(name == CL_DEVICE_NAME && is_wrong(device), "A device that skips kernels");
    return LOADER(clGetDeviceInfo)(device, name, room, value, size);
}

cl_program clCreateProgramWithSource(cl_context context, cl_uint count, const char **texts,
                                     const size_t *lengths, cl_int *status) {
    stand_in.compilations++;
    return LOADER(clCreateProgramWithSource)(context, count, texts, lengths, status);
}

cl_int clEnqueueNDRangeKernel(cl_command_queue queue, cl_kernel kernel, cl_uint axes,
                              const size_t *origin, const size_t *grid, const size_t *group,
                              cl_uint waits, const cl_event *awaited, cl_event *event) {
    cl_device_id device;
    clGetCommandQueueInfo(queue, CL_QUEUE_DEVICE, sizeof device, &device, NULL);
    if (is_wrong(device)) return clEnqueueMarkerWithWaitList(queue, waits, awaited, event);
    return LOADER(clEnqueueNDRangeKernel)(queue, kernel, axes, origin, grid, group, waits, awaited, event);
}

cl_int clWaitForEvents(cl_uint count, const cl_event *events) {
    stand_in.waits++;
    return LOADER(clWaitForEvents)(count, events);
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
    if (stand_in.driver == REFUSES || properties[0] != CL_EXTERNAL_MEMORY_HANDLE_DMA_BUF_KHR || properties[2])
        return NULL;
    const int fd = properties[1];
    void *map = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (map == MAP_FAILED) return NULL;
    if (stand_in.driver == IMPORTS_AND_CLOSES) close(fd);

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
