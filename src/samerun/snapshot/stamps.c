/* Calls lstat for many files. See stamps.py. In Python, most of the time would go to making an
 * object for each. */
#include <errno.h>
#include <fcntl.h>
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

static struct stamp stamp_of(int folder, const char *path) {
    struct stat status;
    if (fstatat(folder, path, &status, AT_SYMLINK_NOFOLLOW)) return (struct stamp){.mode = -errno};
    return (struct stamp){status.st_mode, status.st_ino, status.st_size,
                          nanoseconds(status.st_mtim), nanoseconds(status.st_ctim)};
}

/* `paths` are `count` paths below the open `folder`, each of which ends in a NUL. */
void samerun_stamp_files(int folder, const char *paths, size_t count, struct stamp *stamps) {
    for (size_t n = 0; n < count; n++, paths += strlen(paths) + 1) stamps[n] = stamp_of(folder, paths);
}
