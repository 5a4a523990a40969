// Threads that are stuck on a FUSE file whose server never answers a read. The server prints a line
// "read OFFSET" for each that it gets. It is a child, and its end releases them.
#include <errno.h>
#include <fcntl.h>
#include <linux/fuse.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "waits/scene.h"

enum { kFileNode = 2, kFileBytes = 1 << 20, kValidSeconds = 3600 };

static int file;
static char* pages;
static pthread_barrier_t together;
static int reads[2];  // A byte for each read that the server has got.

static void answer(int device, const struct fuse_in_header* request, int error, void* body,
                   size_t size) {
  struct fuse_out_header header = {sizeof header + size, -error, request->unique};
  const struct iovec parts[] = {{&header, sizeof header}, {body, size}};
  must(writev(device, parts, 2) > 0, "writev");
}

static struct fuse_attr attributes_of(uint64_t node) {
  const uint32_t type = node == kFileNode ? S_IFREG : S_IFDIR;
  return (struct fuse_attr){.ino = node, .size = kFileBytes, .mode = type | 0700, .nlink = 1};
}

static void serve_one(int device, const struct fuse_in_header* request) {
  if (request->opcode == FUSE_INIT) {
    struct fuse_init_out out = {.major = FUSE_KERNEL_VERSION, .minor = FUSE_KERNEL_MINOR_VERSION};
    answer(device, request, 0, &out, sizeof out);
  } else if (request->opcode == FUSE_LOOKUP) {
    struct fuse_entry_out out = {.nodeid = kFileNode,
                                 .entry_valid = kValidSeconds,
                                 .attr_valid = kValidSeconds,
                                 .attr = attributes_of(kFileNode)};
    answer(device, request, 0, &out, sizeof out);
  } else if (request->opcode == FUSE_GETATTR) {
    struct fuse_attr_out out = {.attr_valid = kValidSeconds,
                                .attr = attributes_of(request->nodeid)};
    answer(device, request, 0, &out, sizeof out);
  } else if (request->opcode == FUSE_OPEN) {
    struct fuse_open_out out = {.open_flags = FOPEN_DIRECT_IO};  // See map_again.
    answer(device, request, 0, &out, sizeof out);
  } else if (request->opcode == FUSE_READ) {
    dprintf(1, "read %lu\n", ((const struct fuse_read_in*)(request + 1))->offset);
    must(write(reads[1], "", 1) == 1, "write");
  } else if (request->opcode != FUSE_FORGET && request->opcode != FUSE_BATCH_FORGET &&
             request->opcode != FUSE_INTERRUPT) {
    answer(device, request, ENOSYS, NULL, 0);
  }
}

static char* map_the_file(void) {
  char* start = mmap(NULL, kFileBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE, file, 0);
  must(start != MAP_FAILED, "mmap");
  return start;
}

// The mount is in a namespace of its own, and so goes away with the program.
static void mount_and_map(void) {
  const int device = open("/dev/fuse", O_RDWR);
  must(device >= 0, "/dev/fuse");
  char options[96];
  snprintf(options, sizeof options, "fd=%d,rootmode=40000,user_id=0,group_id=0", device);
  must(unshare(CLONE_NEWNS) == 0 && mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) == 0 &&
           mount("stall", "/mnt", "fuse", 0, options) == 0,
       "mount");
  must(pipe(reads) == 0, "pipe");
  if (fork() == 0) {
    prctl(PR_SET_NAME, "server");
    static uint64_t request[FUSE_MIN_READ_BUFFER];
    while (read(device, request, sizeof request) > 0) serve_one(device, (void*)request);
    _exit(0);
  }
  close(device);
  file = open("/mnt/file", O_RDONLY);
  pages = map_the_file();
}

STEP void* touch_the_page(void* unused) {
  announce("toucher");
  (void)*(volatile char*)pages;
  return unused;
}

// Both pointers that a stack walk starts from lead to pages that nobody has asked the server for.
STEP void* sleep_on_the_file(void* unused) {
  announce("sleeper");
  pthread_barrier_wait(&together);
  __asm__ volatile("mov %0, %%rsp; mov %0, %%rbp; 1: mov %1, %%eax; syscall; jmp 1b"
                   :
                   : "D"(pages + kFileBytes / 2), "i"(SYS_pause));
  return unused;
}

static void start_and_meet(void* (*run)(void*)) {
  pthread_barrier_init(&together, NULL, 2);
  start(run, NULL);
  pthread_barrier_wait(&together);
}

static void stall_a_fault(void) {
  start(touch_the_page, NULL);
  char byte;
  must(read(reads[0], &byte, 1) == 1, "read");
}

static void stalled_pages(const char* unused) {
  (void)unused;
  mount_and_map();
  start_and_meet(sleep_on_the_file);
  stall_a_fault();
}

// A fault lets go of the mmap lock while it waits. But mapping a file that is open for direct I/O
// drops its cached pages, and so waits for the stalled one with that lock held for writing.
STEP void map_again(void) { map_the_file(); }

STEP void* queue_for_the_lock(void* unused) {
  announce("queued");
  pthread_barrier_wait(&together);
  for (;; usleep(100 * 1000)) munmap(mmap(NULL, 1, 0, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 1);
  return unused;
}

static void mmap_lock(const char* unused) {
  (void)unused;
  mount_and_map();
  stall_a_fault();
  start_and_meet(queue_for_the_lock);
  announce("mapper");
  ready();
  map_again();
}

int main(int argc, char** argv) {
  const struct scene scenes[] = {{"pages", stalled_pages}, {"mmap_lock", mmap_lock}, {0}};
  return play(scenes, argc, argv);
}
