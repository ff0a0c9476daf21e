/* Wraps the C library's functions that open, create and rename files. Each logs after it succeeds.
 * What the Python interpreter itself opens is left to Python's audit hook, which sees it sooner. */
#include "preload.h"

#include <stdarg.h>
#include <string.h>

#define LOG_IF(succeeded, ...)                                                                     \
    if ((succeeded) && !is_in_interpreter(__builtin_return_address(0))) log_access(__VA_ARGS__)

static enum access access_of_flags(int flags) {
    if (flags & O_TRUNC) return TRUNCATE;
    if (flags & (O_WRONLY | O_EXCL | O_APPEND)) return WRITE;
    return flags & O_RDWR ? UPDATE : READ;
}

static enum access access_of_mode(const char *mode) {
    if (mode[0] == 'r') return strchr(mode, '+') ? UPDATE : READ;
    return mode[0] == 'w' ? TRUNCATE : WRITE;
}

/* Defines a wrapper from its parameters and the arguments to pass on. */
#define WRAP_OPEN(name, folder, parameters, arguments, prologue)                                   \
    EXPORT int name parameters {                                                                   \
        prologue;                                                                                  \
        int file = REAL(name) arguments;                                                           \
        LOG_IF(file >= 0 && !(flags & O_PATH), access_of_flags(flags), folder, path, file);        \
        return file;                                                                               \
    }
#define READ_MODE                                                                                  \
    va_list rest;                                                                                  \
    va_start(rest, flags);                                                                         \
    int mode = flags & O_CREAT || (flags & O_TMPFILE) == O_TMPFILE ? va_arg(rest, int) : 0;        \
    va_end(rest)
#define OPEN(name)                                                                                 \
    WRAP_OPEN(name, AT_FDCWD, (const char *path, int flags, ...), (path, flags, mode), READ_MODE)
#define OPENAT(name)                                                                               \
    WRAP_OPEN(name, at, (int at, const char *path, int flags, ...), (at, path, flags, mode),       \
              READ_MODE)
#define CHECKED_OPEN(name) WRAP_OPEN(name, AT_FDCWD, (const char *path, int flags), (path, flags), )
#define CHECKED_OPENAT(name)                                                                       \
    WRAP_OPEN(name, at, (int at, const char *path, int flags), (at, path, flags), )
#define CREATE(name, parameters, arguments)                                                        \
    WRAP_OPEN(name, AT_FDCWD, parameters, arguments, int flags = O_TRUNC)

OPEN(open)
OPEN(open64)
OPENAT(openat)
OPENAT(openat64)
CHECKED_OPEN(__open_2)
CHECKED_OPEN(__open64_2)
CHECKED_OPENAT(__openat_2)
CHECKED_OPENAT(__openat64_2)
CREATE(creat, (const char *path, mode_t mode), (path, mode))
CREATE(creat64, (const char *path, mode_t mode), (path, mode))
CREATE(mkstemp, (char *path), (path))
CREATE(mkstemp64, (char *path), (path))
CREATE(mkostemp, (char *path, int options), (path, options))
CREATE(mkostemp64, (char *path, int options), (path, options))

#define FOPEN(name, parameters, arguments)                                                         \
    EXPORT FILE *name parameters {                                                                 \
        FILE *file = REAL(name) arguments;                                                         \
        LOG_IF(file, access_of_mode(mode), AT_FDCWD, path, fileno(file));                          \
        return file;                                                                               \
    }

FOPEN(fopen, (const char *path, const char *mode), (path, mode))
FOPEN(fopen64, (const char *path, const char *mode), (path, mode))
FOPEN(freopen, (const char *path, const char *mode, FILE *old), (path, mode, old))
FOPEN(freopen64, (const char *path, const char *mode, FILE *old), (path, mode, old))

#define MAKE_NAME(name, access, folder, parameters, arguments)                                     \
    EXPORT int name parameters {                                                                   \
        int result = REAL(name) arguments;                                                         \
        LOG_IF(!result, access, folder, path, -1);                                                 \
        return result;                                                                             \
    }

MAKE_NAME(mkdir, MAKE_FOLDER, AT_FDCWD, (const char *path, mode_t mode), (path, mode))
MAKE_NAME(mkdirat, MAKE_FOLDER, at, (int at, const char *path, mode_t mode), (at, path, mode))
MAKE_NAME(rename, RENAME, AT_FDCWD, (const char *old, const char *path), (old, path))
MAKE_NAME(renameat, RENAME, at, (int from, const char *old, int at, const char *path),
          (from, old, at, path))
MAKE_NAME(renameat2, RENAME, at, (int from, const char *old, int at, const char *path, unsigned how),
          (from, old, at, path, how))
MAKE_NAME(link, RENAME, AT_FDCWD, (const char *old, const char *path), (old, path))
MAKE_NAME(linkat, RENAME, at, (int from, const char *old, int at, const char *path, int how),
          (from, old, at, path, how))

EXPORT char *mkdtemp(char *path) {
    char *made = REAL(mkdtemp)(path);
    LOG_IF(made, MAKE_TEMPORARY_FOLDER, AT_FDCWD, path, -1);
    return made;
}

EXPORT DIR *opendir(const char *path) {
    DIR *folder = REAL(opendir)(path);
    LOG_IF(folder, LIST, AT_FDCWD, path, -1);
    return folder;
}

EXPORT int chdir(const char *path) {
    int result = REAL(chdir)(path);
    forget_working_directory();
    return result;
}

EXPORT int fchdir(int folder) {
    int result = REAL(fchdir)(folder);
    forget_working_directory();
    return result;
}
