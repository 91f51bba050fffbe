/* A wmk plugin that reads timing logs such as SAMPLE below.
 *
 * The first line names the format. Each other line is one call: its run, the operator's name and type, and its time
 * in nanoseconds. Runs count up from 0. */
#include <inttypes.h>

#include "json.h"
#include "wmk_plugin.h"

#ifdef _WIN32
#include <windows.h>
#endif

#define MAGIC "acme timing log"
#define MAX_PATH_BYTES 4096
#define MAX_OPERATORS 65536

static const char MANIFEST[] =
#include "manifest.inc"
    ;

static const char SAMPLE[] = MAGIC "\n"
                                   "0 stem Conv 91000\n0 act Relu 4100\n0 head Gemm 22500\n"
                                   "1 stem Conv 88000\n1 act Relu 3900\n1 head Gemm 21500\n";

/* What SAMPLE holds, added up from its lines and not by this plugin. `wmk conformance` holds the reader to it. */
#define SAMPLE_ANSWERS "{\"sample.log\":{\"runs\":2,\"calls\":6,\"time_ns\":231000,\"top_operator\":\"stem\"}}"

typedef struct {
    char name[128], type[64];
} operator_name;

/* Paths are UTF-8, which fopen doesn't take on Windows. */
static FILE *open_file(const char *path, bool write) {
#ifdef _WIN32
    wchar_t wide[MAX_PATH_BYTES];
    return MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, MAX_PATH_BYTES) ? _wfopen(wide, write ? L"wb" : L"rb") : NULL;
#else
    return fopen(path, write ? "wb" : "rb");
#endif
}

/* Ends the message with `tail`, sends it and frees it. */
static void send_message(const wmk_host *host, json_text *message, const char *tail) {
    json_add(message, tail);
    host->send(host->context, (const uint8_t *)message->bytes, message->length);
    free(message->bytes);
}

/* Always false, so that a caller can return it. */
static bool fail(const wmk_host *host, const char *kind, const char *subject, const char *problem) {
    json_text message = {0};
    json_add(&message, "{\"error\":{\"kind\":\"");
    json_add(&message, kind);
    json_add(&message, "\",\"message\":\"");
    json_add_escaped(&message, subject);
    json_add_escaped(&message, problem);
    send_message(host, &message, "\"}}");
    return false;
}

static bool starts_with_magic(FILE *file) {
    char line[sizeof MAGIC + 2];
    return fgets(line, sizeof line, file) && strncmp(line, MAGIC, strlen(MAGIC)) == 0;
}

static void describe(const wmk_host *host) {
    json_text message = {0};
    json_add(&message, "{\"reply\":");
    json_add(&message, MANIFEST);
    send_message(host, &message, "}");
}

static void samples(const wmk_host *host, const char *request) {
    char path[MAX_PATH_BYTES];
    bool fits = json_string(json_get(request, "dir", "\"\""), path, sizeof path - sizeof "/sample.log");
    FILE *file = fits ? open_file(strcat(path, "/sample.log"), true) : NULL;
    bool written = file && fputs(SAMPLE, file) >= 0;
    if (file && fclose(file) == 0 && written)
        send_message(host, &(json_text){0}, "{\"reply\":{\"answers\":" SAMPLE_ANSWERS "}}");
    else
        fail(host, "failed", path, " cannot be written");
}

/* Goes by content, and reads only the beginning: wmk offers every file of a folder to every plugin. */
static void probe(const wmk_host *host, const char *request) {
    json_text message = {0};
    const char *separator = "";
    json_add(&message, "{\"reply\":{\"claims\":[");
    for (const char *at = json_first(json_get(request, "files", "[]")); *at == '"'; at = json_next(at)) {
        char path[MAX_PATH_BYTES];
        FILE *file = json_string(at, path, sizeof path) ? open_file(path, false) : NULL;
        if (file && starts_with_magic(file)) {
            json_add(&message, separator);
            json_add(&message, "{\"format\":\"log\",\"priority\":50,\"files\":[\"");
            json_add_escaped(&message, path);
            json_add(&message, "\"]}");
            separator = ",";
        }
        if (file) fclose(file);
    }
    send_message(host, &message, "]}}");
}

/* Names go into JSON, which must be UTF-8. This format's are ASCII. */
static bool is_ascii(const char *line) {
    while (*line && (unsigned char)*line < 128) line++;
    return !*line;
}

typedef struct {
    operator_name operators[MAX_OPERATORS];
    uint32_t operator_count, runs;
    uint64_t records, skipped;
    bool truncated;
} summary;

/* Sends each call as a record of the bulk lane, and counts the lines that are not calls. */
static void read_calls(const wmk_host *host, FILE *file, summary *log) {
    wmk_sample batch[1024];
    size_t pending = 0;
    for (char line[512]; fgets(line, sizeof line, file);) {
        operator_name called = {0};
        wmk_sample sample = {.cycles = WMK_UNKNOWN};
        char more;
        log->truncated = feof(file); /* The last line has no end, so its time may lack digits. */
        if (log->truncated) break;
        int fields = sscanf(line, "%9" SCNu32 " %127s %63s %18" SCNd64 " %c", &sample.run, called.name, called.type,
                            &sample.time_ns, &more);
        if (fields == EOF) continue;
        while (sample.subject < log->operator_count && memcmp(&log->operators[sample.subject], &called, sizeof called))
            sample.subject++;
        if (fields != 4 || !is_ascii(line) || sample.run > log->runs || sample.time_ns < 0 ||
            sample.time_ns > WMK_MAX_DURATION || sample.subject == MAX_OPERATORS) {
            log->skipped++;
            continue;
        }
        if (sample.subject == log->operator_count) log->operators[log->operator_count++] = called;
        log->runs += sample.run == log->runs;
        log->records++;
        batch[pending++] = sample;
        if (pending == sizeof batch / sizeof sample) {
            host->send_batch(host->context, WMK_SAMPLES, sizeof sample, (const uint8_t *)batch, sizeof batch);
            pending = 0;
        }
    }
    if (pending) host->send_batch(host->context, WMK_SAMPLES, sizeof *batch, (const uint8_t *)batch, pending * sizeof *batch);
}

/* The profile comes after its records, and names the operators that they refer to by index. */
static void send_profile(const wmk_host *host, const char *path, const summary *log) {
    json_text message = {0};
    json_add(&message, "{\"profile\":{\"format\":\"log\",\"sources\":[\"");
    json_add_escaped(&message, path);
    json_add(&message, "\"],\"operators\":[");
    for (uint32_t index = 0; index < log->operator_count; index++) {
        json_add(&message, index ? ",{\"name\":\"" : "{\"name\":\"");
        json_add_escaped(&message, log->operators[index].name);
        json_add(&message, "\",\"op_type\":\"");
        json_add_escaped(&message, log->operators[index].type);
        json_add(&message, "\"}");
    }
    char tail[256];
    snprintf(tail, sizeof tail,
             "],\"runs\":{\"count\":%" PRIu32 "},\"health\":{\"records\":%" PRIu64 ",\"skipped\":%" PRIu64
             ",\"truncated\":%s}}}",
             log->runs, log->records, log->skipped, log->truncated ? "true" : "false");
    send_message(host, &message, tail);
}

static bool import_file(const wmk_host *host, const char *path) {
    static summary log;
    log.operator_count = log.runs = 0;
    log.records = log.skipped = 0;
    log.truncated = false;

    FILE *file = open_file(path, false);
    if (!file) return fail(host, "broken", path, " cannot be opened");
    bool is_ours = starts_with_magic(file);
    if (is_ours) read_calls(host, file, &log);
    bool is_read = !ferror(file);
    fclose(file);
    if (!is_read) return fail(host, "broken", path, " cannot be read");
    if (!is_ours) return fail(host, "not_mine", path, " doesn't start with `" MAGIC "`");
    if (!log.records) return fail(host, "empty", path, " holds no calls; run the model with timing switched on");
    send_profile(host, path, &log);
    return true;
}

static void import(const wmk_host *host, const char *request) {
    for (const char *at = json_first(json_get(request, "files", "[]")); *at == '"'; at = json_next(at)) {
        char path[MAX_PATH_BYTES];
        bool fits = json_string(at, path, sizeof path);
        if (!(fits ? import_file(host, path) : fail(host, "limit", "a path", " is too long"))) return;
    }
    send_message(host, &(json_text){0}, "{\"reply\":{}}");
}

static void call(const uint8_t *bytes, size_t length, const wmk_host *host) {
    json_text request = {0};
    json_add_bytes(&request, (const char *)bytes, length);
    json_add_bytes(&request, "", 1);
    const char *verb = json_get(request.bytes, "verb", "null");
    if (json_is(verb, "describe"))
        describe(host);
    else if (json_is(verb, "samples"))
        samples(host, request.bytes);
    else if (json_is(verb, "probe"))
        probe(host, request.bytes);
    else if (json_is(verb, "import"))
        import(host, request.bytes);
    else
        fail(host, "unsupported", "the plugin", " doesn't know this verb");
    free(request.bytes);
}

WMK_EXPORT const wmk_plugin *wmk_plugin_v1(void) {
    static const wmk_plugin table = {WMK_ABI_VERSION, call};
    return &table;
}
