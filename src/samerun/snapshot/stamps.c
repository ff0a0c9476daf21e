/* Calls lstat for many files. See stamps.py. In Python, most of the time would go to making an
 * object for each. */
#include <errno.h>
#include <limits.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

/* The fields of `Stamp`. */
struct stamp {
    int64_t mode, inode, size, modified_ns, changed_ns;
};

static int64_t nanoseconds(struct timespec time) {
    return (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

static struct stamp stamp_of(const char *path) {
    struct stat status;
    if (lstat(path, &status)) return (struct stamp){.mode = -errno};
    return (struct stamp){status.st_mode, status.st_ino, status.st_size,
                          nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}

/* `names` are `count` paths below `prefix`, each of which ends in a NUL. */
void samerun_stamp_files(const char *prefix, const char *names, size_t count, struct stamp *stamps) {
    char path[PATH_MAX];
    size_t start = strlen(prefix);
    if (start < sizeof path) memcpy(path, prefix, start);
    for (size_t n = 0; n < count; n++) {
        size_t size = strlen(names) + 1;
        if (start + size > sizeof path) {
            stamps[n] = (struct stamp){.mode = -ENAMETOOLONG};
        } else {
            memcpy(path + start, names, size);
            stamps[n] = stamp_of(path);
        }
        names += size;
    }
}
