// Uses up one resource, within a bound of its own, so that a limit can be seen to end it.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static void touch(long mebibytes) {
	char *memory = mmap(NULL, mebibytes << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	memset(memory, 1, mebibytes << 20);
}

static void *rest(void *unused) {
	sleep(60);
	return unused;
}

// subject WHAT AMOUNT PROCESSES SECONDS: each process uses the amount, and then rests.
int main(int argc, char **argv) {
	if (argc != 5) return 2;
	const char *what = argv[1];
	long amount = atol(argv[2]), processes = atol(argv[3]);
	if (!strcmp(what, "shared")) touch(amount);
	for (int i = 1; i < processes; i++)
		if (fork() == 0) break;
	if (!strcmp(what, "memory")) touch(amount);
	if (!strcmp(what, "addresses")) mmap(NULL, amount << 20, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
	if (!strcmp(what, "cpu"))
		while (clock() < amount * (CLOCKS_PER_SEC / 1000))
			for (volatile int i = 0; i < 100000; i++) {}
	pthread_t thread;
	for (int i = 0; !strcmp(what, "threads") && i < amount; i++) pthread_create(&thread, NULL, rest, NULL);
	usleep(atof(argv[4]) * 1e6);
	while (wait(NULL) > 0) {}
	return 0;
}
