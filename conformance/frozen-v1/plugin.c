/* A plugin as a partner shipped it for protocol 1.0, with the header of that day. Never edit either file: if a test
 * of this plugin fails, the host has broken plugins that are already in users' hands.
 *
 * It sends every kind of record. Its format is "frozen v1\n", a kernel's time in ns for each run, then "end\n". */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "wmk_plugin.h"

#ifdef _WIN32
#include <windows.h>
#endif

#define MAGIC "frozen v1\n"
#define SEND(host, kind, records) (host)->send_batch((host)->context, kind, sizeof *(records), (const uint8_t *)(records), sizeof(records))

static void say(const wmk_host *host, const char *json) { host->send(host->context, (const uint8_t *)json, strlen(json)); }

/* The length of the JSON string at `at`, with its quotes. */
static size_t quoted(const char *at) {
    size_t end = 1;
    while (at[end] != '"') end += at[end] == '\\' ? 2 : 1;
    return end + 1;
}

/* The first string at or after the value of the outermost object's `key`, or the `]` of an empty list. */
static const char *field(const char *at, const char *key) {
    for (int depth = 0; *at; at += *at == '"' ? quoted(at) : 1) {
        depth += (*at == '{') - (*at == '}');
        if (depth != 1 || strncmp(at, key, strlen(key)) != 0) continue;
        const char *after = at + strlen(key) + strspn(at + strlen(key), " \t\r\n");
        if (*after == ':') return strpbrk(after, "\"]");
    }
    return "]";
}

static FILE *open_at(const char *at, const char *suffix, int writing) {
    char path[4096];
    size_t length = 0;
    for (at++; *at != '"' && length < sizeof path - 32; at++) path[length++] = *at == '\\' ? *++at : *at;
    strcpy(path + length, suffix);
#ifdef _WIN32
    wchar_t wide[4096];
    return MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, 4096) ? _wfopen(wide, writing ? L"wb" : L"rb") : NULL;
#else
    return fopen(path, writing ? "wb" : "rb");
#endif
}

/* The text after the first line, or null for another format. */
static const char *load(const char *at) {
    static char text[4096];
    FILE *file = *at == '"' ? open_at(at, "", 0) : NULL;
    if (!file) return NULL;
    text[fread(text, 1, sizeof text - 1, file)] = '\0';
    fclose(file);
    return strncmp(text, MAGIC, strlen(MAGIC)) == 0 ? text + strlen(MAGIC) : NULL;
}

/* Claims the first file that fits. */
static void probe(const wmk_host *host, const char *at) {
    char json[8192];
    while (*at == '"' && !load(at)) at = strpbrk(at + quoted(at), "\"]");
    snprintf(json, sizeof json, "{\"reply\":{\"claims\":[{\"format\":\"times\",\"priority\":50,\"files\":[%.*s]}]}}",
             *at == '"' ? (int)quoted(at) : 0, at);
    say(host, *at == '"' ? json : "{\"reply\":{\"claims\":[]}}");
}

static void import(const wmk_host *host, const char *at) {
    const char *text = load(at);
    if (!text) return say(host, "{\"error\":{\"kind\":\"not_mine\",\"message\":\"not a frozen v1 file\"}}");
    uint32_t runs = 0;
    int64_t now = 0;
    for (char *end; *text >= '0' && *text <= '9'; text = end + (*end == '\n'), runs++) {
        int64_t time = strtoll(text, &end, 10);
        if (time > 1000000000) break;
        uint32_t id = 3 * runs;
        wmk_span spans[] = {
            {now, time + 300, id, WMK_NONE, 0, WMK_SCOPE(0), runs, 0},
            {now, 100, id + 1, id, 0, WMK_SCOPE(1), runs, 0},
            {now + 100, time, id + 2, id, 1, WMK_OPERATOR(0), runs, 0},
        };
        wmk_sample samples[] = {{50, WMK_UNKNOWN, WMK_OPERATOR(1), runs}};
        wmk_flow flows[] = {{id + 1, id + 2}};
        wmk_attribute attributes[] = {{{.as_unsigned = 64}, id + 2, 0, WMK_UNSIGNED, 0}};
        wmk_counter_sample counters[] = {{now, 2.5, 2, 0}};
        SEND(host, WMK_SPANS, spans);
        SEND(host, WMK_SAMPLES, samples);
        SEND(host, WMK_FLOWS, flows);
        SEND(host, WMK_ATTRIBUTES, attributes);
        SEND(host, WMK_COUNTER_SAMPLES, counters);
        now += time + 300;
    }
    if (!runs || strcmp(text, "end\n") != 0) return say(host, "{\"error\":{\"kind\":\"broken\",\"message\":\"the file is damaged\"}}");
    char json[8192];
    snprintf(json, sizeof json,
             "{\"profile\":{\"format\":\"times\",\"sources\":[%.*s],\"device\":{\"kind\":\"npu\"},\"runs\":{\"count\":%u},"
             "\"operators\":[{\"name\":\"kernel\",\"op_type\":\"Conv\",\"device\":\"npu\"},"
             "{\"name\":\"upload\",\"op_type\":\"Copy\",\"class\":\"transfer\"}],"
             "\"scopes\":[{\"name\":\"run\",\"kind\":\"run\"},{\"name\":\"launch\",\"kind\":\"dispatch\"}],"
             "\"tracks\":[{\"name\":\"main\",\"kind\":\"thread\",\"timebase\":\"host\"},"
             "{\"name\":\"queue\",\"kind\":\"queue\",\"timebase\":\"device\"},"
             "{\"name\":\"power\",\"kind\":\"counter\",\"unit\":\"W\"}],\"strings\":[\"threads\"]}}",
             (int)quoted(at), at, (unsigned)runs);
    say(host, "{\"log\":{\"level\":\"info\",\"message\":\"read a frozen v1 file\"}}");
    say(host, json);
    say(host, "{\"reply\":{}}");
}

static void samples(const wmk_host *host, const char *at) {
    FILE *file = open_at(at, "/times.txt", 1);
    int written = file && fputs(MAGIC "9000\n7000\n8000\nend\n", file) >= 0;
    written = file && fclose(file) == 0 && written;
    say(host, written ? "{\"reply\":{}}" : "{\"error\":{\"kind\":\"failed\",\"message\":\"cannot write the sample\"}}");
}

static void call(const uint8_t *bytes, size_t length, const wmk_host *host) {
    char *request = calloc(length + 1, 1);
    if (!request) abort();
    const char *verb = field(memcpy(request, bytes, length), "\"verb\"");
    if (strncmp(verb, "\"describe\"", 10) == 0)
        say(host, "{\"reply\":{\"name\":\"frozen\",\"version\":\"1.0.0\",\"protocol\":\"1.0.0\",\"capabilities\":[\"import\"],"
                  "\"formats\":[{\"id\":\"times\",\"title\":\"Frozen times\"}]}}");
    else if (strncmp(verb, "\"samples\"", 9) == 0)
        samples(host, field(request, "\"dir\""));
    else if (strncmp(verb, "\"probe\"", 7) == 0)
        probe(host, field(request, "\"files\""));
    else if (strncmp(verb, "\"import\"", 8) == 0)
        import(host, field(request, "\"files\""));
    else
        say(host, "{\"error\":{\"kind\":\"unsupported\",\"message\":\"unknown verb\"}}");
    free(request);
}

WMK_EXPORT const wmk_plugin *wmk_plugin_v1(void) {
    static const wmk_plugin table = {WMK_ABI_VERSION, call};
    return &table;
}
