/* librdslc: compiles RDSL source text to a module, which librdsl (rdsl.h) loads and launches.
 *
 * The library has no global state, reads no file, never prints and never ends the process. Any number of
 * threads may compile at once, and may read one result at once. See rdslc(3). */
#ifndef RDSLC_H
#define RDSLC_H

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define RDSLC_API __attribute__((visibility("default")))
#else
#define RDSLC_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

/* The version of the library in use, such as "1.2.0". */
RDSLC_API const char *rdslc_version(void);

/* Later releases may add to this and to every other enumeration, at its end. */
typedef enum rdslc_status {
    RDSLC_OK = 0,
    RDSLC_INVALID_SOURCE = 1,   /* a mistake in the source, a define, a setting, the arch or the pass */
    RDSLC_INVALID_ARGUMENT = 2, /* a null pointer, or options that this library cannot read */
    RDSLC_OUT_OF_MEMORY = 3
} rdslc_status;

/* A few words for a status; never NULL. */
RDSLC_API const char *rdslc_status_string(rdslc_status status);

/* ---- Compiling ---- */

typedef enum rdslc_emit {
    RDSLC_EMIT_PTX = 0, /* the module */
    RDSLC_EMIT_AST = 1, /* these two are for people to read, and may change in any release */
    RDSLC_EMIT_IR = 2
} rdslc_emit;

/* `allocate` gives memory aligned as malloc's is, or NULL. */
typedef struct rdslc_allocator {
    void *(*allocate)(void *context, size_t bytes);
    void (*release)(void *context, void *memory);
    void *context;
} rdslc_allocator;

/* Gives the text of an imported file and its length, which must stay until the next call or the end of
 * rdslc_compile. Otherwise gives NULL, and may set *reason, which must stay as long. `path` has been joined
 * to the importing file's folder, and comes once in a compilation. */
typedef const char *rdslc_import_fn(void *context, const char *path, size_t *length, const char **reason);

/* Zero a struct, set `size`, then set what you need: zero is the default of every other field. Later releases
 * add fields at the end only. Nothing here has to outlive rdslc_compile, but the allocator's context. */
typedef struct rdslc_options {
    size_t size;                /* sizeof(rdslc_options) */
    const char *path;           /* names the source in diagnostics and faults; NULL is "<source>" */
    const char *arch;           /* NULL is "sm_75" */
    const char *const *defines; /* each "NAME=VALUE", for a const or a type; the last of a name wins */
    size_t define_count;
    const char *const *settings; /* each "key=value"; they win over @config, and the last of a key wins */
    size_t setting_count;
    rdslc_emit emit;
    int for_checking;                 /* not 0: add what the CPU device's checker needs */
    const char *pass;                 /* with RDSLC_EMIT_IR, show the IR after this pass, not before all */
    const rdslc_allocator *allocator; /* NULL is malloc and free */
    rdslc_import_fn *import;          /* NULL allows only the built-in files, whose paths start with "std/" */
    void *import_context;
    /* Names of parameters, of any kernel, to take as `strided` if that changes no bits; the module says
     * which. */
    const char *const *strided;
    size_t strided_count;
} rdslc_options;

typedef struct rdslc_result rdslc_result;

/* Compiles `length` bytes of UTF-8; `options` may be NULL. With RDSLC_OK or RDSLC_INVALID_SOURCE, *result is
 * yours until rdslc_result_free. With any other status it is NULL. */
RDSLC_API rdslc_status rdslc_compile(const char *source, size_t length, const rdslc_options *options,
                                     rdslc_result **result);

/* The `arch` to compile for to get the most from a device whose `architecture` is this, 90 for sm_90. That is
 * the newest that the compiler knows and the device runs, or NULL if there is none. */
RDSLC_API const char *rdslc_arch_for(int architecture);

/* Frees a result and all the text that it gave. NULL is allowed. */
RDSLC_API void rdslc_result_free(rdslc_result *result);

/* What was emitted, NUL-terminated, or NULL if there were errors. */
RDSLC_API const char *rdslc_result_output(const rdslc_result *result);

/* How one of a kernel's variants, counted from 0, reaches the threads: as lines of text, or as one JSON
 * object if `json` is not 0. NULL past the last variant, for an unknown kernel, and unless a module was
 * emitted. */
RDSLC_API const char *rdslc_result_explanation(const rdslc_result *result, const char *kernel, size_t variant,
                                               int json);

/* ---- Diagnostics ---- */

typedef enum rdslc_severity {
    RDSLC_SEVERITY_ERROR = 0,
    RDSLC_SEVERITY_NOTE = 1,   /* more about the error or warning before it */
    RDSLC_SEVERITY_WARNING = 2 /* does not stop the compilation */
} rdslc_severity;

/* Later releases add fields at the end only. */
typedef struct rdslc_diagnostic {
    rdslc_severity severity;
    uint32_t line, column;         /* from 1, in characters; 0 if it has no place in the source */
    uint32_t end_line, end_column; /* just past the text concerned */
    const char *message;
    const char *hint; /* how to mend it, or NULL */
    const char *path; /* of the source, or of the imported file that the place is in */
} rdslc_diagnostic;

RDSLC_API size_t rdslc_result_diagnostic_count(const rdslc_result *result);

/* Errors come in the order of the source, each followed by its notes. NULL past the last. */
RDSLC_API const rdslc_diagnostic *rdslc_result_diagnostic(const rdslc_result *result, size_t index);

/* All diagnostics as the command line prints them, with a terminal's colours if `colored` is not 0. Each line
 * ends in a newline; the text is empty if there are none. */
RDSLC_API const char *rdslc_result_report(const rdslc_result *result, int colored);

/* ---- The keys of settings ---- */

typedef enum rdslc_stage {
    RDSLC_STAGE_COMPILING = 0,
    RDSLC_STAGE_LAUNCHING = 1, /* given to the compiler, it becomes the module's default */
    RDSLC_STAGE_SOURCE = 2     /* in @config only */
} rdslc_stage;

/* Later releases add fields at the end only. */
typedef struct rdslc_setting {
    const char *key;
    rdslc_stage stage;
    const char *const *choices; /* the words it takes, then NULL; or NULL if it takes a number */
    int64_t least, most;        /* the numbers it takes */
    const char *summary;
} rdslc_setting;

/* The keys, from index 0; NULL past the last. They last as long as the library is loaded. */
RDSLC_API const rdslc_setting *rdslc_setting_at(size_t index);

/* NULL if there is no such key. */
RDSLC_API const rdslc_setting *rdslc_setting_find(const char *key);

#ifdef __cplusplus
}
#endif

#endif
