// A workload small enough that what a test measures is the limit, not the program.
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int touch(size_t mebibytes, int flags) {
  size_t size = mebibytes << 20;
  volatile char *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
  if (memory == MAP_FAILED) return puts(strerrorname_np(errno)), 1;
  for (size_t at = 0; at < size; at += 4096) memory[at] = 1;
  return puts("ok"), 0;
}

int main(int argc, char **argv) {
  setvbuf(stdout, NULL, _IONBF, 0);
  const char *verb = argv[1];
  int figure = argc > 2 ? atoi(argv[2]) : 0;

  if (!strcmp(verb, "touch") || !strcmp(verb, "huge")) {
    int failed = touch(figure, *verb == 'h' ? MAP_HUGETLB : 0);
    if (!failed && argc > 3) pause();
    return failed;
  }
  if (!strcmp(verb, "spin")) {
    puts("ok");
    for (;;) {}
  }
  // Prints how many children it could have at once.
  if (!strcmp(verb, "fork")) {
    int made = 0;
    for (pid_t child; made < figure && (child = fork()) >= 0; made++)
      if (!child) close(1), close(2), pause(), _exit(0);
    return printf("%d\n", made), 0;
  }
  // Each process lives only long enough to start the next in a new session, so any list of pids is stale.
  if (!strcmp(verb, "flee")) {
    puts("ok");
    fork(), fork();
    for (;; setsid(), usleep(200))
      if (fork() > 0) _exit(0);
  }
  // Takes pairs of a mode (r, w or rw) and a path. A node with no driver behind it counts as opened.
  if (!strcmp(verb, "open")) {
    for (int at = 2; at + 1 < argc; at += 2) {
      int mode = !strcmp(argv[at], "r") ? O_RDONLY : !strcmp(argv[at], "w") ? O_WRONLY : O_RDWR;
      int opened = open(argv[at + 1], mode) >= 0 || errno == ENXIO || errno == ENODEV;
      puts(opened ? "open" : strerrorname_np(errno));
    }
    return 0;
  }
  return 2;
}
