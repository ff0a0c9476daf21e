/* Hides samerun's variables from scripts, and adds them again to each program that is started.
 * So a script that tests, replaces or clears LD_PRELOAD behaves as it would alone, and is recorded. */
#include "preload.h"

#include <stdarg.h>
#include <string.h>

#define PRELOAD "LD_PRELOAD="
#define MAX_VARIABLES 5

/* `launch_context.py` explains them. */
static const char *const NAMES[MAX_VARIABLES] = {
    "SAMERUN_FILE_LOG=", "SAMERUN_LAUNCH=", "SAMERUN_BOOT=", "SAMERUN_CHANNEL=", "SAMERUN_HASH_SEED=",
};
/* For each name, the `NAME=value` that children are to get. */
static const char *variables[MAX_VARIABLES];
const char *library_path;

/* `name` ends with the equals sign. Bash replaces getenv and setenv, so they are of no use here. */
static char *const *find_variable(char *const *environment, const char *name) {
    for (; environment && *environment; environment++)
        if (!strncmp(*environment, name, strlen(name))) return environment;
    return NULL;
}

static void remove_variable(char **entry) {
    for (; *entry; entry++) entry[0] = entry[1];
}

void pass_on(const char *variable) {
    for (int index = 0; index < MAX_VARIABLES; index++)
        if (!strncmp(variable, NAMES[index], strlen(NAMES[index]))) variables[index] = strdup(variable);
}

/* Remembers the variables that children are to get and, if asked, hides them from this process. */
void take_variables(bool hide) {
    for (int index = 0; index < MAX_VARIABLES; index++) {
        char *const *entry = find_variable(environ, NAMES[index]);
        if (entry) pass_on(*entry);
        if (entry && hide) remove_variable((char **)entry);
    }
}

void hide_library(void) {
    char **entry = (char **)find_variable(environ, PRELOAD);
    if (entry && !strcmp(*entry + strlen(PRELOAD), library_path)) return remove_variable(entry);
    char *copy = entry ? strdup(*entry) : NULL, *start = copy ? strstr(copy, library_path) : NULL;
    if (!start) return;
    char *end = start + strlen(library_path);
    if (start[-1] == '=') end++;
    else start--;
    memmove(start, end, strlen(end) + 1);
    *entry = copy;
}

/* The children of samerun's own probes, and of another `samerun run`, are not this run's. */
static bool belongs_to_run(char *const *environment) {
    char *const *log = find_variable(environment, NAMES[0]);
    char *const *launch = find_variable(environment, NAMES[1]);
    if (!variables[0] || (log && strcmp(*log, variables[0]))) return false;
    return !launch || strcmp(*launch, NAMES[1]);
}

static size_t count(char *const *list) {
    size_t length = 0;
    while (list && list[length]) length++;
    return length;
}

static size_t preload_size(char *const *environment) {
    char *const *own = find_variable(environment, PRELOAD);
    return strlen(own ? *own : PRELOAD) + strlen(library_path ? library_path : "") + 2;
}

/* Fills `result`, which has room for the environment and all that may be added to it. */
static char **with_variables(char *const *environment, char **result, char *preload) {
    size_t length = count(environment);
    for (size_t index = 0; index < length; index++) result[index] = environment[index];
    if (belongs_to_run(environment)) {
        for (int index = 0; index < MAX_VARIABLES; index++)
            if (variables[index] && !find_variable(environment, NAMES[index]))
                result[length++] = (char *)variables[index];
        char *const *own = find_variable(environment, PRELOAD);
        if (!own || !strstr(*own, library_path)) {
            strcpy(own ? stpcpy(stpcpy(preload, *own), ":") : stpcpy(preload, PRELOAD), library_path);
            result[own ? (size_t)(own - environment) : length++] = preload;
        }
    }
    result[length] = NULL;
    return result;
}

#define EXTENDED(environment)                                                                      \
    with_variables(environment, alloca((count(environment) + MAX_VARIABLES + 2) * sizeof(char *)), \
                   alloca(preload_size(environment)))

/* The reader of the log looks whether the program is one that this library cannot see into. */
static void log_program(const char *name, bool search, char *const *environment) {
    if (!belongs_to_run(environment)) return;
    if (!search || strchr(name, '/')) return log_access(EXECUTE, AT_FDCWD, name, -1);
    char path[PATH_MAX], *const *entry = find_variable(environ, "PATH=");
    for (const char *end = entry ? strchr(*entry, '=') : ""; *end;) {
        const char *folder = end + 1;
        end = strchrnul(folder, ':');
        if (end - folder + strlen(name) + 2 > sizeof path) continue;
        strcpy(stpcpy(mempcpy(path, folder, end - folder), "/"), name);
        if (!access(path, X_OK)) return log_access(EXECUTE, AT_FDCWD, path, -1);
    }
}

EXPORT int execve(const char *path, char *const words[], char *const environment[]) {
    log_program(path, false, environment);
    return REAL(execve)(path, words, EXTENDED(environment));
}

EXPORT int execvpe(const char *name, char *const words[], char *const environment[]) {
    log_program(name, true, environment);
    return REAL(execvpe)(name, words, EXTENDED(environment));
}

EXPORT int fexecve(int file, char *const words[], char *const environment[]) {
    return REAL(fexecve)(file, words, EXTENDED(environment));
}

EXPORT int execv(const char *path, char *const words[]) { return execve(path, words, environ); }

EXPORT int execvp(const char *name, char *const words[]) { return execvpe(name, words, environ); }

#define EXECL(name, call, environment)                                                             \
    EXPORT int name(const char *program, const char *first, ...) {                                 \
        va_list rest;                                                                              \
        size_t length = 1;                                                                         \
        for (va_start(rest, first); va_arg(rest, char *);) length++;                               \
        va_end(rest);                                                                              \
        char *words[length + 1];                                                                   \
        words[0] = (char *)first;                                                                  \
        va_start(rest, first);                                                                     \
        for (size_t index = 1; index <= length; index++) words[index] = va_arg(rest, char *);      \
        int result = call(program, words, environment);                                            \
        va_end(rest);                                                                              \
        return result;                                                                             \
    }

EXECL(execl, execve, environ)
EXECL(execlp, execvpe, environ)
EXECL(execle, execve, va_arg(rest, char **))

#define SPAWN(name, search)                                                                        \
    EXPORT int name(pid_t *pid, const char *program, const posix_spawn_file_actions_t *actions,    \
                    const posix_spawnattr_t *options, char *const words[],                         \
                    char *const environment[]) {                                                   \
        log_program(program, search, environment);                                                 \
        return REAL(name)(pid, program, actions, options, words, EXTENDED(environment));           \
    }

SPAWN(posix_spawn, false)
SPAWN(posix_spawnp, true)

static void write_quoted(FILE *script, const char *before, const char *word, const char *after) {
    fprintf(script, "%s'", before);
    for (; *word; word++) *word == '\'' ? fputs("'\\''", script) : fputc(*word, script);
    fprintf(script, "'%s", after);
}

/* system and popen start their shell within the C library, where no wrapper reaches. So they are
 * given a script that sets the variables, and then becomes the shell that was asked for. Neither
 * function may be called from a signal handler, so this one may allocate. */
static char *shell_script_for(const char *command) {
    char *text = NULL, **extended = EXTENDED(environ);
    size_t size, length = count(environ);
    FILE *script = command && belongs_to_run(environ) ? open_memstream(&text, &size) : NULL;
    if (!script) return NULL;
    for (size_t index = 0; extended[index]; index++)
        if (index >= length || extended[index] != environ[index])
            write_quoted(script, "export ", extended[index], "; ");
    write_quoted(script, "exec /bin/sh -c ", command, " sh");
    fclose(script);
    return text;
}

EXPORT int system(const char *command) {
    char *script = shell_script_for(command);
    int status = REAL(system)(script ? script : command);
    free(script);
    return status;
}

EXPORT FILE *popen(const char *command, const char *mode) {
    char *script = shell_script_for(command);
    FILE *pipe = REAL(popen)(script ? script : command, mode);
    free(script);
    return pipe;
}
