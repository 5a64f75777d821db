// Preloaded into a job, it counts the job's calls to the C library and makes some of them go wrong.
// injections.py sets its variables, and reads the tally that all of the job's processes share.

#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

// These three are repeated in injections.py.
enum call { OPEN, READ, WRITE, SYNC, RENAME, MKDIR, STAT, LIST, REMOVE, THREAD, SPAWN,
            SPILL, IN_WORKER, IN_PROGRAM, CALLS };
enum action { NOTHING, SIGNAL, DIE, FAIL_ONCE, FAIL_FROM, SHORTEN, INTERRUPT, DAMAGE, LIMIT_FILES };
static struct { _Atomic uint64_t coordinator, fired, highest_file, written, calls[CALLS]; } *tally;

static enum { BYSTANDER, COORDINATOR, WORKER, PROGRAM } role;
static uint64_t action, chosen_call, nth, value, seed;
static char root[PATH_MAX];

#define REAL(name) \
    ({ static void *found; (typeof(&name))(found ? found : (found = dlsym(RTLD_NEXT, #name))); })

__attribute__((constructor)) static void start(void) {
    char program[PATH_MAX];
    if (!realpath("/proc/self/exe", program)) return;
    bool is_product = !strcmp(program, getenv("FAULT_PRODUCT"));
    if (!is_product && strcmp(program_invocation_short_name, "awk")) return;
    sscanf(getenv("FAULT"), "%lu %lu %lu %lu %lu", &action, &chosen_call, &nth, &value, &seed);
    snprintf(root, sizeof root, "%s", getenv("FAULT_ROOT"));
    int file = open(getenv("FAULT_TALLY"), O_RDWR);
    tally = mmap(NULL, sizeof *tally, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    if (tally == MAP_FAILED) abort();
    close(file);
    role = !is_product ? PROGRAM : tally->coordinator ? WORKER : COORDINATOR;
    if (role != COORDINATOR) return;
    tally->coordinator = getpid();
    if (action == LIMIT_FILES) setrlimit(RLIMIT_NOFILE, &(struct rlimit){value, value});
}

static uint64_t random_below(uint64_t end) {
    static _Atomic uint64_t drawn;
    uint64_t bits = (seed + ++drawn) * 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 31) * 0xbf58476d1ce4e5b9;
    return (bits ^ bits >> 29) % end;
}

static bool is_product(void) { return role == COORDINATOR || role == WORKER; }

// The job's own files, as opposed to the system's or the interpreter's.
static bool is_ours(const char *path) {
    return is_product() && path && (*path != '/' || !strncmp(path, root, strlen(root)));
}

static bool is_our_file(int file) {
    char link[32], path[PATH_MAX];
    snprintf(link, sizeof link, "/proc/self/fd/%d", file);
    ssize_t length = is_product() ? readlink(link, path, sizeof path - 1) : -1;
    if (length <= 0) return false;
    path[length] = 0;
    return *path == '/' && is_ours(path);
}

// Rust passes a null path to learn whether statx exists, though the header says that none may.
static bool is_ours_at(int folder, const char *volatile path) {
    return path && (*path ? is_ours(path) : is_our_file(folder));
}

// Counts a call, and tells whether the fault strikes it. If so, errno is set.
static bool strikes(enum call call) {
    if (role == WORKER && call < SPILL && strikes(IN_WORKER)) return true;
    uint64_t number = ++tally->calls[call];
    if (call != chosen_call || !nth || number < nth) return false;
    if (number > nth && action != FAIL_FROM) return false;
    tally->fired++;
    if (action == DIE) raise(SIGKILL);
    if (action == SIGNAL) {
        kill(tally->coordinator, value);
        // Jobs this small would mostly end before they next look for a signal.
        usleep(random_below(120000));
        return false;
    }
    errno = value;
    return true;
}

// The kernel makes these two faults, so they are only counted.
static long noted(long result) {
    if (result < 0 && role && (errno == ENOSPC || errno == EMFILE)) tally->fired++;
    return result;
}

static int opened(int file) {
    if (is_product() && file > (int)tally->highest_file) tally->highest_file = file;
    return noted(file);
}

static void damage(const char *path) {
    int file = REAL(open64)(path, O_RDWR);
    off_t size = lseek(file, 0, SEEK_END);
    if (size <= 0) abort();
    // The index is a small part at the end, and is what searches rely on.
    off_t at = size - 1 - random_below(random_below(2) ? size : 1 + size / 150);
    unsigned char bytes[512] = {0};
    size_t length = size - at < (off_t)sizeof bytes ? (size_t)(size - at) : sizeof bytes;
    bool is_done;
    switch (random_below(8)) {
    case 0: is_done = !REAL(unlink)(path); break;
    case 1: is_done = !ftruncate(file, at); break;
    case 2: for (size_t index = 0; index < length; index++) bytes[index] = random_below(256);
        // fall through
    case 3: is_done = REAL(pwrite64)(file, bytes, length, at) > 0; break;
    default:
        is_done = REAL(pread64)(file, bytes, 1, at) > 0;
        *bytes ^= 1 << random_below(8);
        is_done &= REAL(pwrite64)(file, bytes, 1, at) > 0;
    }
    if (!is_done) abort();
    close(file);
}

int open64(const char *path, int flags, ...) {
    va_list rest;
    va_start(rest, flags);
    mode_t mode = va_arg(rest, mode_t);
    va_end(rest);
    if (is_ours(path)) {
        if (strikes(OPEN)) return -1;
        if (strstr(path, "/run-") && !(flags & O_CREAT) && strikes(SPILL)) damage(path);
    }
    return opened(REAL(open64)(path, flags, mode));
}

// Tells whether a read or a write may go ahead, perhaps with fewer bytes.
static bool may_transfer(enum call call, int file, size_t *bytes) {
    if (role == PROGRAM) strikes(IN_PROGRAM);
    if (!is_product() || file == STDERR_FILENO) return true;
    if (action == SHORTEN && *bytes > 1 && !random_below(value)) {
        // Often very few, since a file's first bytes tell its format.
        *bytes = 1 + random_below(*bytes > 4 && random_below(2) ? 4 : *bytes - 1);
        tally->fired++;
    }
    if (action == INTERRUPT && !random_below(value)) {
        tally->fired++;
        errno = EINTR;
        return false;
    }
    if (!is_our_file(file)) return true;
    if (call == WRITE) tally->written += *bytes;
    return !strikes(call);
}

#define TRANSFER(call, name, parameters, ...) \
    ssize_t name parameters { \
        return may_transfer(call, file, &bytes) ? noted(REAL(name)(file, __VA_ARGS__)) : -1; \
    }

TRANSFER(READ, read, (int file, void *to, size_t bytes), to, bytes)
TRANSFER(READ, pread64, (int file, void *to, size_t bytes, off64_t at), to, bytes, at)
TRANSFER(READ, recv, (int file, void *to, size_t bytes, int flags), to, bytes, flags)
TRANSFER(WRITE, write, (int file, const void *from, size_t bytes), from, bytes)
TRANSFER(WRITE, pwrite64, (int file, const void *from, size_t bytes, off64_t at), from, bytes, at)
TRANSFER(WRITE, send, (int file, const void *from, size_t bytes, int flags), from, bytes, flags)

#define CALL(call, applies, name, parameters, ...) \
    int name parameters { return applies && strikes(call) ? -1 : noted(REAL(name)(__VA_ARGS__)); }

CALL(SYNC, is_our_file(file), fsync, (int file), file)
CALL(SYNC, is_our_file(file), fdatasync, (int file), file)
CALL(RENAME, is_ours(to), rename, (const char *from, const char *to), from, to)
CALL(MKDIR, is_ours(path), mkdir, (const char *path, mode_t mode), path, mode)
CALL(REMOVE, is_our_file(in), unlinkat, (int in, const char *name, int flags), in, name, flags)
CALL(STAT, is_ours_at(in, path), statx,
     (int in, const char *path, int flags, unsigned mask, struct statx *to),
     in, path, flags, mask, to)

struct dirent64 *readdir64(DIR *folder) {
    int before = errno;
    if (is_our_file(dirfd(folder)) && strikes(LIST)) return NULL;
    errno = before;
    return REAL(readdir64)(folder);
}

int pipe2(int ends[2], int flags) {
    return noted(REAL(pipe2)(ends, flags)) ? -1 : (opened(ends[1]), 0);
}

int socketpair(int domain, int type, int protocol, int ends[2]) {
    return noted(REAL(socketpair)(domain, type, protocol, ends)) ? -1 : (opened(ends[1]), 0);
}

int pthread_create(pthread_t *thread, const pthread_attr_t *how, void *(*run)(void *), void *with) {
    if (is_product() && strikes(THREAD)) return errno;
    return REAL(pthread_create)(thread, how, run, with);
}

int posix_spawnp(pid_t *child, const char *program, const posix_spawn_file_actions_t *files,
                 const posix_spawnattr_t *how, char *const arguments[], char *const variables[]) {
    if (is_product() && strikes(SPAWN)) return errno;
    return REAL(posix_spawnp)(child, program, files, how, arguments, variables);
}
