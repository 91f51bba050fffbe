/* A STAND-IN for OpenVINO's C library on a machine with an NPU. It computes nothing, and no NPU is involved.
 *
 * It takes a model with one input, `image` (1x3x32x32), and answers as the NPU device does: a row for each layer of
 * the latest inference only, with the layer's span as real time and its engine time as CPU time. In run n (from 1),
 * `conv` spans 100 * n microseconds. Its one output is its input. Two options of its own steer it:
 *
 *   STAND_IN_DEVICE=CPU     the device that the compiled model claims to run on
 *   STAND_IN_BOOLEAN=YES    the input and output are booleans, which a request holds as u8, as the NPU's does */
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

typedef struct { const char *build, *description; } version;
typedef struct { const void *items; size_t size; } list;
typedef struct { int64_t rank; const int64_t *dims; } shape;
typedef struct { int64_t rank[2]; const int64_t (*dims)[2]; } partial_shape;
typedef struct { int status; int64_t real_us, cpu_us; const char *name, *exec_type, *node_type; } row;

enum { OK = 0, FAILED = -1, EXECUTED = 2, BOOLEAN = 1, F32 = 4, U8 = 16, ELEMENTS = 3 * 32 * 32 };

static float tensor[ELEMENTS];
static bool counting, is_boolean, for_throughput;
static int64_t runs;
static char execution_device[8] = "NPU";

static int give(const char *text, char **out) { return (*out = strdup(text)) ? OK : FAILED; }
static int object(void **out) { return *out = tensor, OK; }

int ov_get_openvino_version(version *out) { return *out = (version){"2026.4.1-stand-in", ""}, OK; }
const char *ov_get_last_err_msg(void) { return strdup("the stand-in doesn't do that"); }
void ov_free(char *text) { free(text); }
int ov_core_create(void **out) { return object(out); }

int ov_core_get_available_devices(void *core, list *out) {
    static const char *names[] = {"CPU", "NPU"};
    return *out = (list){names, 2}, OK;
}

int ov_core_get_property(void *core, const char *device, const char *key, char **out) {
    if (!strcmp(key, "FULL_DEVICE_NAME")) return give("Stand-in, not hardware", out);
    return strcmp(key, "NPU_DRIVER_VERSION") ? FAILED : give("1", out);
}

int ov_core_set_property(void *core, const char *device, ...) {
    va_list pair;
    va_start(pair, device);
    const char *key = va_arg(pair, const char *), *value = va_arg(pair, const char *);
    va_end(pair);
    if (!strcmp(key, "PERF_COUNT")) counting = !strcmp(value, "YES");
    if (!strcmp(key, "PERFORMANCE_HINT")) for_throughput = !strcmp(value, "THROUGHPUT");
    if (!strcmp(key, "STAND_IN_BOOLEAN")) is_boolean = !strcmp(value, "YES");
    if (!strcmp(key, "STAND_IN_DEVICE")) snprintf(execution_device, sizeof execution_device, "%s", value);
    return OK;
}

int ov_core_read_model(void *core, const char *path, const char *weights, void **out) { return object(out); }
bool ov_model_is_dynamic(void *model) { return false; }
int ov_model_inputs_size(void *model, size_t *out) { return *out = 1, OK; }
int ov_model_const_input_by_index(void *model, size_t index, void **out) { return object(out); }
int ov_model_const_input_by_name(void *model, const char *name, void **out) { return object(out); }
int ov_model_reshape_by_port_indexes(void *model, const void *ports, const void *shapes, size_t count) { return FAILED; }

int ov_port_get_any_name(void *port, char **out) { return give("image", out); }
int ov_port_get_element_type(void *port, int *out) { return *out = is_boolean ? BOOLEAN : F32, OK; }

int ov_port_get_partial_shape(void *port, partial_shape *out) {
    static const int64_t dims[][2] = {{1, 1}, {3, 3}, {32, 32}, {32, 32}};
    return *out = (partial_shape){{4, 4}, dims}, OK;
}

int ov_core_compile_model(void *core, void *model, const char *device, size_t count, void **out, ...) {
    return strcmp(device, "NPU") ? FAILED : object(out);
}

int ov_compiled_model_get_property(void *model, const char *key, char **out) {
    if (!strcmp(key, "EXECUTION_DEVICES")) return give(execution_device, out);
    if (!strcmp(key, "OPTIMAL_NUMBER_OF_INFER_REQUESTS")) return give(for_throughput ? "4" : "1", out);
    return strcmp(key, "INFERENCE_PRECISION_HINT") ? FAILED : give("f16", out);
}

int ov_compiled_model_export_model(void *model, const char *path) { return FAILED; }
int ov_compiled_model_outputs_size(void *model, size_t *out) { return *out = 1, OK; }
int ov_compiled_model_output_by_index(void *model, size_t index, void **out) { return object(out); }
int ov_compiled_model_create_infer_request(void *model, void **out) { return object(out); }
int ov_infer_request_get_input_tensor_by_index(void *request, size_t index, void **out) { return object(out); }
int ov_infer_request_get_output_tensor_by_index(void *request, size_t index, void **out) { return object(out); }

int ov_infer_request_infer(void *request) {
    runs++;
    return nanosleep(&(struct timespec){.tv_nsec = 1000000}, NULL);
}

/* Requests take their turns on the one device, so each one's work is done while it is waited for. */
int ov_infer_request_start_async(void *request) { return OK; }
int ov_infer_request_wait(void *request) { return ov_infer_request_infer(request); }

int ov_infer_request_get_profiling_info(void *request, list *out) {
    static row rows[2];
    rows[0] = (row){EXECUTED, 100 * runs, 30, "conv/WithoutBiases", "DPU", "Convolution"};
    rows[1] = (row){EXECUTED, 50, 900, "logits", "Shave", "Softmax"};
    return *out = (list){rows, counting ? 2 : 0}, OK;
}

int ov_tensor_get_element_type(void *self, int *out) { return *out = is_boolean ? U8 : F32, OK; }
int ov_tensor_get_byte_size(void *self, size_t *out) { return *out = is_boolean ? ELEMENTS : sizeof tensor, OK; }
int ov_tensor_data(void *self, void **out) { return object(out); }

int ov_tensor_get_shape(void *self, shape *out) {
    static const int64_t dims[] = {1, 3, 32, 32};
    return *out = (shape){4, dims}, OK;
}

/* Nothing but strings is allocated. */
int ov_shape_free(shape *self) { return OK; }
#define FREES_NOTHING(name) void name(void *self) {}
FREES_NOTHING(ov_version_free)
FREES_NOTHING(ov_core_free)
FREES_NOTHING(ov_available_devices_free)
FREES_NOTHING(ov_model_free)
FREES_NOTHING(ov_output_const_port_free)
FREES_NOTHING(ov_partial_shape_free)
FREES_NOTHING(ov_compiled_model_free)
FREES_NOTHING(ov_infer_request_free)
FREES_NOTHING(ov_profiling_info_list_free)
FREES_NOTHING(ov_tensor_free)
