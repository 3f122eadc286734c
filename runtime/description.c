/* Decides whether a text is a whole module of ours, and walks the lines of its description. */
#include <stdlib.h>
#include <string.h>

#include "runtime/directives.h"
#include "runtime/error.h"

static const char BYTE_ORDER_MARK[] = "\xEF\xBB\xBF";
static const char MAGIC[] = "//! rdsl-module ";
static const char DIRECTIVE[] = "//! ";
enum { CHECKSUM_DIGITS = 16 };

/* What follows `prefix`, or NULL if the text does not begin so. */
static const char *after(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0 ? text + strlen(prefix) : NULL;
}

uint64_t rdsl_checksum(const char *text) {
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (; *text; text++)
        if (*text != '\r') hash = (hash ^ (unsigned char)*text) * UINT64_C(0x100000001b3);
    return hash;
}

static rdsl_status check_first_line(Description *description, rdsl_error *error) {
    const char *number = after(description->ptx, MAGIC);
    if (!number)
        return rdsl_fail(error, RDSL_INVALID_MODULE,
                         "this is not a module that rdslc wrote: it does not begin with '//! rdsl-module'");
    char *end;
    long long format = strtoll(number, &end, 10);
    if (format > RDSL_MODULE_FORMAT)
        return rdsl_fail(
            error, RDSL_NEWER_MODULE,
            "the module has format %lld, which is newer than this runtime (%s, format %d): update "
            "RDSL, or compile the source again",
            format, RDSL_VERSION, RDSL_MODULE_FORMAT);
    bool has_checksum = *end == ' ' && strspn(end + 1, "0123456789abcdefABCDEF") == CHECKSUM_DIGITS;
    const char *line_end = has_checksum ? end + 1 + CHECKSUM_DIGITS : "";
    line_end += strspn(line_end, "\r");
    if (format < 1 || *line_end != '\n')
        return rdsl_fail(error, RDSL_INVALID_MODULE,
                         "the module is damaged: line 1 does not give a format and a checksum");
    if (strtoull(end, NULL, 16) != rdsl_checksum(line_end + 1))
        return rdsl_fail(error, RDSL_INVALID_MODULE,
                         "the module is damaged: its checksum does not match, so it was edited or cut short "
                         "after rdslc wrote it");
    description->info.format = (int)format;
    return RDSL_OK;
}

static void read_line(DirectiveReader *reader, char *line) {
    line[strcspn(line, "\r")] = '\0';
    if (!after(line, DIRECTIVE)) return;
    for (const char *at = line; *at; at++)
        if (*at < ' ' || *at > '~') rdsl_reader_refuse(&reader->line, "a byte is not printable ASCII", NULL);
    reader->line.rest = line + strlen(DIRECTIVE);
    rdsl_read_directive(reader);
}

static void read_lines(DirectiveReader *reader, const char *start, size_t length) {
    char *line = memcpy(rdsl_reader_alloc(&reader->line, length + 1), start, length);
    for (char *end; (end = strchr(line, '\n')); line = end + 1) {
        *end = '\0';
        if (++reader->line.line > 1) read_line(reader, line);
    }
    rdsl_finish_kernel(reader);
}

static rdsl_status read_guarded(DirectiveReader *reader, const char *start, size_t length) {
    if (setjmp(reader->line.escape)) return reader->line.status;
    read_lines(reader, start, length);
    return RDSL_OK;
}

rdsl_status rdsl_read_description(const char *text, Description *description, rdsl_error *error) {
    const char *unmarked = after(text, BYTE_ORDER_MARK);
    const char *ptx = description->ptx = unmarked ? unmarked : text;
    description->info.source = "";
    TRY(check_first_line(description, error));
    const char *end = strstr(ptx, "\n.version");
    if (!end) return rdsl_fail(error, RDSL_INVALID_MODULE, "the module is damaged: it has no .version line");
    DirectiveReader reader = {.line = {.description = description, .error = error}};
    return read_guarded(&reader, ptx, (size_t)(end + 1 - ptx));
}
