/* `PROGRAM CASE` makes the case's surroundings, runs `PROGRAM CASE inside`, and tidies up. */
#include "case.h"

#include "account.h"

#include <ftw.h>
#include <limits.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

static struct named_case {
    const char *name;
    void (*body)(void);
} cases[32], *chosen;
static size_t case_count;

void case_register(const char *name, void (*body)(void)) {
    COMPARE(case_count, <, LENGTH(cases));
    cases[case_count++] = (struct named_case){name, body};
}

static void run_inside(void) {
    OK(execl("/proc/self/exe", "case", chosen->name, "inside", NULL));
}

/* The simulator reads this variable only as it is loaded. */
void case_hide_functions(const char *names) {
    if (!getenv("SIMGPU_HIDE")) {
        setenv("SIMGPU_HIDE", names, true);
        run_inside();
    }
}

pid_t child_start(void (*body)(void)) {
    pid_t child = fork();
    COMPARE(child, >=, 0);
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        body();
        exit(0);
    }
    return child;
}

static int wait_status_of(pid_t child) {
    int status;
    COMPARE(waitpid(child, &status, 0), ==, child);
    return status;
}

void child_await_success(pid_t child) {
    OK(wait_status_of(child));
}

void child_kill(pid_t child) {
    OK(kill(child, SIGKILL));
    COMPARE(wait_status_of(child), ==, SIGKILL);
}

void *shared_with_children(size_t size_bytes) {
    void *memory =
        mmap(NULL, size_bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

pthread_t thread_start(void *(*body)(void *), void *argument) {
    pthread_t thread;
    OK(pthread_create(&thread, NULL, body, argument));
    return thread;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk) {
    (void)status, (void)type, (void)walk;
    return remove(path);
}

static int supervise(void) {
    char folder[] = "/tmp/alnair-case-XXXXXX", state[PATH_MAX];
    CHECK(mkdtemp(folder));
    snprintf(state, sizeof state, "%s/gpu", folder);
    setenv("ALNAIR_TENANT_DIR", folder, true);
    setenv("SIMGPU_STATE", state, true);
    setenv("SIMGPU_DEVICES", "2", true);
    unsetenv("SIMGPU_HIDE");
    unsetenv("CUDA_VISIBLE_DEVICES");

    int wait_status = wait_status_of(child_start(run_inside));
    uint64_t faults = account_read().faults;
    OK(nftw(folder, remove_entry, 4, FTW_DEPTH | FTW_PHYS));
    OK(wait_status);
    COMPARE(faults, ==, 0);
    return 0;
}

int main(int count, char **words) {
    for (size_t i = 0; count > 1 && i < case_count; i++)
        if (strcmp(cases[i].name, words[1]) == 0)
            chosen = &cases[i];
    if (!chosen) {
        fprintf(stderr, "name one of these cases:\n");
        for (size_t i = 0; i < case_count; i++)
            fprintf(stderr, "  %s\n", cases[i].name);
        return 2;
    }
    if (count == 2)
        return supervise();
    chosen->body();
}
