/* Appends an entry to this host's log for each path that a process uses for the first time. */
#include "preload.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <time.h>

/* Past so many files or subfolders, a folder stands for all in it. That bounds the log. */
#define MAX_CHILDREN 256
#define SLOTS (1 << 16)
#define MAX_PROBES 32

/* `log.py` reads this layout. */
struct entry {
    int64_t time_ns, size, modified_ns;
    uint32_t path_length;
    char access, program[19], path[PATH_MAX];
};

/* A hash table of what has been logged. Forked children share it, so that the workers of each epoch
 * do not log the data set again. */
static struct slot {
    uint64_t key;
    uint32_t children;
} *seen;
static char log_path[PATH_MAX];
/* A hash of the working directory, or 0. It spares a repeated relative path a system call. */
static uint64_t working_directory;

void forget_working_directory(void) { __atomic_store_n(&working_directory, 0, __ATOMIC_RELAXED); }

void start_log(const char *folder) {
    struct utsname host;
    void *table = mmap(NULL, SLOTS * sizeof *seen, PROT_READ | PROT_WRITE,
                       MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (table == MAP_FAILED || uname(&host)) return;
    snprintf(log_path, sizeof log_path, "%s/%s", folder, host.nodename);
    seen = table;
}

/* FNV-1a, and then a mixing step, since FNV alone spreads names such as 0001 and 0002 poorly. */
static uint64_t key_of(char kind, const char *path, size_t length) {
    uint64_t hash = (0xcbf29ce484222325 ^ kind) * 0x100000001b3;
    while (length--) hash = (hash ^ (unsigned char)*path++) * 0x100000001b3;
    hash = (hash ^ hash >> 32) * 0x9e3779b97f4a7c15;
    return (hash ^ hash >> 29) | 1ull << 63;
}

/* NULL if the key is not there and is not to be added, or the table is full. */
static struct slot *find(uint64_t key, bool *added) {
    for (int probe = 0; probe < MAX_PROBES; probe++) {
        struct slot *slot = &seen[(key + probe) % SLOTS];
        uint64_t found = __atomic_load_n(&slot->key, __ATOMIC_RELAXED);
        if (!found && !added) return NULL;
        if (!found && __atomic_compare_exchange_n(&slot->key, &found, key, false, __ATOMIC_RELAXED,
                                                  __ATOMIC_RELAXED))
            return *added = true, slot;
        if (found == key) return slot;
    }
    return NULL;
}

static size_t parent_length(const char *path, size_t length) {
    while (length && path[--length] != '/') {}
    return length;
}

/* Links stay as they are spelled, as in the paths that Python's hook sees. 0 if it is too long. */
static size_t make_absolute(char *result, int folder, const char *path) {
    ssize_t used = 0;
    if (path[0] != '/') {
        char link[] = "/proc/self/fd/0000000000", *digit = link + sizeof link - 1;
        if (folder == AT_FDCWD) {
            used = syscall(SYS_getcwd, result, PATH_MAX) - 1;
        } else {
            do *--digit = '0' + folder % 10;
            while (folder /= 10);
            memmove(link + strlen("/proc/self/fd/"), digit, strlen(digit) + 1);
            used = readlink(link, result, PATH_MAX - 1);
        }
        if (used <= 0) return 0;
        result[used++] = '/';
    }
    size_t length = strlen(path);
    if (used + length >= PATH_MAX) return 0;
    memcpy(result + used, path, length + 1);
    return used + length;
}

static void append(struct entry *entry, char access, size_t path_length) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    entry->time_ns = now.tv_sec * 1000000000ll + now.tv_nsec;
    entry->access = access;
    entry->path_length = path_length;
    strncpy(entry->program, program_invocation_short_name, sizeof entry->program);
    int log = syscall(SYS_openat, AT_FDCWD, log_path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    if (log < 0) return;
    syscall(SYS_write, log, entry, sizeof *entry - PATH_MAX + path_length);
    syscall(SYS_close, log);
}

/* Counts a new path in its folder, and a new folder in the one above. */
static void count_child(struct entry *entry, char many, const size_t above[2]) {
    for (int level = 0; level < 2 && above[level]; level++) {
        bool added;
        struct slot *folder = find(key_of(many, entry->path, above[level]), &added);
        if (!folder) return;
        uint32_t earlier = __atomic_fetch_add(&folder->children, 1, __ATOMIC_RELAXED);
        if (earlier == MAX_CHILDREN) append(entry, many, above[level]);
        if (earlier) return;
    }
}

/* The key under which a use is remembered; 0 if its path cannot be made absolute. */
static uint64_t key_of_use(enum access access, int folder, const char *path, char *buffer) {
    if (path[0] == '/') return key_of(access, path, strlen(path));
    /* A child of vfork shares this memory, and may have changed its directory before it executes. */
    if (folder != AT_FDCWD || access == EXECUTE) {
        size_t length = make_absolute(buffer, folder, path);
        return length ? key_of(access, buffer, length) : 0;
    }
    uint64_t directory = __atomic_load_n(&working_directory, __ATOMIC_RELAXED);
    if (!directory) {
        directory = key_of(0, buffer, make_absolute(buffer, AT_FDCWD, ""));
        __atomic_store_n(&working_directory, directory, __ATOMIC_RELAXED);
    }
    return key_of(access, path, strlen(path)) ^ directory >> 1;
}

static void log_new_path(enum access access, int folder, const char *path, int descriptor) {
    struct entry entry;
    uint64_t key = key_of_use(access, folder, path, entry.path);
    if (!key || find(key, NULL)) return;
    size_t length = make_absolute(entry.path, folder, path);
    if (!length || !strncmp(entry.path, "/proc/", 6) || !strncmp(entry.path, "/sys/", 5)) return;

    char many = access == READ || access == UPDATE ? MANY_READS : MANY_WRITES;
    size_t above[2] = {0, 0};
    if (access != EXECUTE && access != LIST) {
        above[0] = parent_length(entry.path, length);
        above[1] = parent_length(entry.path, above[0]);
    }
    for (int level = 0; level < 2 && above[level]; level++) {
        struct slot *slot = find(key_of(many, entry.path, above[level]), NULL);
        if (slot && slot->children > MAX_CHILDREN) return;
    }

    bool added;
    find(key, &added);
    struct stat status = {0};
    if (descriptor >= 0 && (syscall(SYS_fstat, descriptor, &status) || !S_ISREG(status.st_mode)))
        return;
    entry.size = status.st_size;
    entry.modified_ns = status.st_mtim.tv_sec * 1000000000ll + status.st_mtim.tv_nsec;
    append(&entry, access, length);
    count_child(&entry, many, above);
}

/* `folder` is as for openat. `descriptor` is the opened file, or -1. */
void log_access(enum access access, int folder, const char *path, int descriptor) {
    int error = errno;
    if (seen && path) log_new_path(access, folder, path, descriptor);
    errno = error;
}
