/* A library that `samerun run` preloads into every process of a run. It logs the files that native
 * code and child programs open, and gets the recorder into Python without a visible variable.
 *
 * The wrappers may be called between fork and exec, or in a signal handler. So they use no malloc,
 * no lock and no stdio, keep no descriptor open, and leave errno as the real function set it.
 */
#define _GNU_SOURCE
#undef _FORTIFY_SOURCE
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <spawn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define EXPORT __attribute__((visibility("default")))
#define COUNT(array) (sizeof(array) / sizeof *(array))

/* What _FORTIFY_SOURCE turns a call of open into. No header declares them without it. */
int __open_2(const char *, int), __open64_2(const char *, int);
int __openat_2(int, const char *, int), __openat64_2(int, const char *, int);
int renameat2(int, const char *, int, const char *, unsigned);

#define WRAPPED_FUNCTIONS(X)                                                                       \
    X(open) X(open64) X(openat) X(openat64) X(__open_2) X(__open64_2) X(__openat_2)                \
    X(__openat64_2) X(creat) X(creat64) X(fopen) X(fopen64) X(freopen) X(freopen64) X(opendir)     \
    X(mkstemp) X(mkstemp64) X(mkostemp) X(mkostemp64) X(mkdtemp) X(mkdir) X(mkdirat) X(rename)     \
    X(renameat) X(renameat2) X(link) X(linkat) X(execve) X(execv) X(execvpe) X(execvp) X(execl)    \
    X(execlp) X(execle) X(fexecve) X(posix_spawn) X(posix_spawnp) X(system) X(popen)     \
    X(chdir) X(fchdir)

#define AS_INDEX(name) INDEX_##name,
enum { WRAPPED_FUNCTIONS(AS_INDEX) FUNCTION_COUNT };

/* The function that a wrapper stands in for. */
#define REAL(name) ((__typeof__(&name))real_function(INDEX_##name))
void *real_function(int index);

/* What a log entry says of its path. `log.py` has the same letters. */
enum access {
    READ = 'r',
    UPDATE = 'u', /* Opened to read and write. */
    WRITE = 'w',
    TRUNCATE = 't',
    RENAME = 'n', /* The path is the new name. */
    MAKE_FOLDER = 'd',
    MAKE_TEMPORARY_FOLDER = 'p',
    LIST = 'l',
    EXECUTE = 'x',
    MANY_READS = 'R', /* No more of the reads in this folder are logged. */
    MANY_WRITES = 'W',
};

/* log.c */
void start_log(const char *folder);
void forget_working_directory(void);
void log_access(enum access access, int folder, const char *path, int descriptor);

/* exec.c */
void pass_on(const char *variable);
void take_variables(bool hide);
void hide_library(void);
extern const char *library_path;

/* start.c */
bool is_in_interpreter(const void *address);
