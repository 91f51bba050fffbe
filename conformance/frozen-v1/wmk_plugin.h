/* The wmk plugin ABI, version 1. It never changes: the JSON messages and the set of records grow instead.
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef WMK_PLUGIN_H
#define WMK_PLUGIN_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifdef _WIN32
#define WMK_EXPORT __declspec(dllexport)
#else
#define WMK_EXPORT __attribute__((visibility("default")))
#endif

#define WMK_ABI_VERSION 1u

/* Valid during one call, from any thread but one at a time. The host copies what it is given. */
typedef struct wmk_host {
    void *context;
    /* One JSON object in UTF-8, with one of the keys "log", "profile", "discard", "reply" and "error". */
    void (*send)(void *context, const uint8_t *json, size_t length);
    /* `length` bytes of records of one kind. They belong to the next "profile" message. */
    void (*send_batch)(void *context, uint32_t kind, uint32_t record_size, const uint8_t *records, size_t length);
} wmk_host;

typedef struct wmk_plugin {
    uint32_t abi; /* WMK_ABI_VERSION */
    /* Handles one JSON request, which has no closing NUL, and sends one "reply" or "error" before it returns. */
    void (*call)(const uint8_t *request, size_t length, const wmk_host *host);
} wmk_plugin;

/* The one symbol that a plugin exports. The table lives as long as the process. */
WMK_EXPORT const wmk_plugin *wmk_plugin_v1(void);

#define WMK_NONE UINT32_MAX /* no parent, or no run */
#define WMK_UNKNOWN INT64_C(-1) /* a sample's missing time or cycle count */
#define WMK_MAX_DURATION (INT64_C(1) << 53)

/* A subject is an index into the profile's "operators" or "scopes". */
#define WMK_OPERATOR(index) ((uint32_t)(index))
#define WMK_SCOPE(index) ((uint32_t)(index) | UINT32_C(0x80000000))

enum { WMK_SPANS = 1, WMK_SAMPLES = 2, WMK_FLOWS = 3, WMK_ATTRIBUTES = 4, WMK_COUNTER_SAMPLES = 5 };

/* The same work again on a second track: drawn, but not counted. */
#define WMK_SPAN_ECHO 1u

/* One call with timestamps, in its track's timebase. Its duration includes its children. */
typedef struct wmk_span {
    int64_t start;
    int64_t duration;
    uint32_t id; /* unique within the profile; counting up from 0 is quickest */
    uint32_t parent;
    uint32_t track;
    uint32_t subject;
    uint32_t run;
    uint32_t flags;
} wmk_span;

/* One call without timestamps: an operator's self cost, or a scope's whole cost. */
typedef struct wmk_sample {
    int64_t time_ns;
    int64_t cycles;
    uint32_t subject;
    uint32_t run;
} wmk_sample;

/* From a launch's span to its dispatch's span. */
typedef struct wmk_flow {
    uint32_t from;
    uint32_t to;
} wmk_flow;

enum { WMK_TEXT = 0, WMK_SIGNED = 1, WMK_UNSIGNED = 2, WMK_FLOAT = 3 };

/* One argument of a span. The key and a text are indexes into the profile's "strings". */
typedef struct wmk_attribute {
    union {
        uint64_t text;
        int64_t as_signed;
        uint64_t as_unsigned;
        double as_float;
    } value;
    uint32_t span;
    uint32_t key;
    uint32_t kind;
    uint32_t reserved; /* 0 */
} wmk_attribute;

typedef struct wmk_counter_sample {
    int64_t time;
    double value;
    uint32_t track;
    uint32_t reserved; /* 0 */
} wmk_counter_sample;

#ifdef __cplusplus
}
#endif

#endif
