/* Just enough JSON for the host's requests, which are always well formed. Any JSON library can take its place. */
#ifndef JSON_H
#define JSON_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define JSON_SEPARATORS " \t\r\n,:"

/* The start of whatever follows the value at `at`. */
static const char *json_next(const char *at) {
    int depth = 0;
    do {
        if (*at == '"') {
            for (at++; *at != '"'; at++) at += *at == '\\';
            at++;
        } else if (strchr("[{]}", *at)) {
            depth += *at == '[' || *at == '{' ? 1 : -1;
            at++;
        } else {
            at += strcspn(at, JSON_SEPARATORS "]}");
        }
        at += strspn(at, JSON_SEPARATORS);
    } while (depth > 0);
    return at;
}

/* The first element of an array, or the first key of an object. Any other value, such as null, has none. */
static const char *json_first(const char *at) {
    return *at == '[' || *at == '{' ? at + 1 + strspn(at + 1, JSON_SEPARATORS) : "]";
}

/* Whether the value at `at` is the string `text`, which needs no escapes. */
static bool json_is(const char *at, const char *text) {
    size_t length = strlen(text);
    return *at == '"' && strncmp(at + 1, text, length) == 0 && at[length + 1] == '"';
}

/* The value of one of an object's own keys, or `fallback`. */
static const char *json_get(const char *object, const char *key, const char *fallback) {
    for (const char *at = json_first(object); *at == '"'; at = json_next(json_next(at)))
        if (json_is(at, key)) return json_next(at);
    return fallback;
}

/* Copies the string at `at` into `out`. False if it doesn't fit, or if the value is no string: the host sends null
 * for an optional field such as `outputs_dir`. The host writes \u only for control characters. */
static bool json_string(const char *at, char *out, size_t size) {
    static const char letters[] = "bfnrt", controls[] = "\b\f\n\r\t";
    *out = '\0';
    if (*at != '"') return false;
    for (at++; *at != '"' && size > 1; at++, out++, size--) {
        *out = *at;
        if (*at != '\\') continue;
        const char *letter = strchr(letters, *++at);
        unsigned code = (unsigned char)(letter ? controls[letter - letters] : *at);
        if (*at == 'u' && sscanf(at + 1, "%4x", &code) == 1) at += 4;
        *out = (char)code;
    }
    *out = '\0';
    return *at == '"';
}

/* A message being written. Start from {0}. */
typedef struct {
    char *bytes;
    size_t length, capacity;
} json_text;

static void json_add_bytes(json_text *text, const char *bytes, size_t length) {
    if (text->length + length > text->capacity) {
        text->capacity = 2 * (text->length + length);
        text->bytes = realloc(text->bytes, text->capacity);
        if (!text->bytes) abort(); /* The host reports that the worker crashed. */
    }
    memcpy(text->bytes + text->length, bytes, length);
    text->length += length;
}

static void json_add(json_text *text, const char *json) { json_add_bytes(text, json, strlen(json)); }

/* Adds UTF-8 to a string whose quotes the caller writes. */
static void json_add_escaped(json_text *text, const char *utf8) {
    for (; *utf8; utf8++) {
        char escape[8] = {*utf8};
        if (*utf8 == '"' || *utf8 == '\\' || (unsigned char)*utf8 < ' ') snprintf(escape, sizeof escape, "\\u%04x", *utf8);
        json_add(text, escape);
    }
}

#endif
