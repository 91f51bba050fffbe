/* A STAND-IN for a GPU: preloaded, it makes Intel's OpenCL runtime for CPUs pass for one, so that OpenVINO's real GPU
 * plugin compiles and runs its kernels there. Rows, names and averaging are the plugin's. Times and the choice of
 * kernels say nothing about any GPU. */
#define _GNU_SOURCE
#define CL_TARGET_OPENCL_VERSION 300
#include <CL/cl.h>
#include <dlfcn.h>
#include <string.h>

/* The plugin uses oneDNN's kernels on Intel's GPUs, and those need real hardware. */
enum { NOT_INTEL = 0x1234, MAX_WORK_GROUP = 256 };

#define REAL(name) ((__typeof__(name) *)dlsym(dlopen("libOpenCL.so.1", RTLD_NOW), #name))

cl_int clGetDeviceIDs(cl_platform_id platform, cl_device_type type, cl_uint room, cl_device_id *ids, cl_uint *count) {
    (void)type;
    return REAL(clGetDeviceIDs)(platform, CL_DEVICE_TYPE_ALL, room, ids, count);
}

/* Overwrites with spaces each extension whose name holds `part`. */
static void hide(char *extensions, const char *part) {
    for (char *found; (found = strstr(extensions, part));) {
        while (found > extensions && found[-1] != ' ') found--;
        memset(found, ' ', strcspn(found, " "));
    }
}

cl_int clGetDeviceInfo(cl_device_id device, cl_device_info what, size_t room, void *value, size_t *size) {
    cl_int status = REAL(clGetDeviceInfo)(device, what, room, value, size);
    if (status != CL_SUCCESS || !value) return status;
    switch (what) {
    case CL_DEVICE_TYPE: *(cl_device_type *)value = CL_DEVICE_TYPE_GPU; break;
    case CL_DEVICE_VENDOR_ID: *(cl_uint *)value = NOT_INTEL; break;
    case CL_DEVICE_MAX_WORK_GROUP_SIZE: *(size_t *)value = MAX_WORK_GROUP; break;
    case CL_DEVICE_EXTENSIONS:
        hide(value, "cl_intel_device_attribute_query");
        hide(value, "subgroup");
        break;
    }
    return status;
}

/* The plugin asks about kernels after it has released their program, which fails on this OpenCL. */
cl_int clReleaseProgram(cl_program program) {
    (void)program;
    return CL_SUCCESS;
}
