/* The page is damaged under a running job, which goes on, and is still limited. */
#include "job.h"

#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

static _Atomic enum stage { STARTING, RUNNING, DAMAGED } * stage;

static void job(void) {
    open_context(0);
    allocate(1024 * MIB);
    int64_t room_bytes = free_bytes();
    for (*stage = RUNNING; *stage != DAMAGED; nap(MS))
        work_for(MS);
    check_share_holds(0);
    COMPARE(free_bytes(), ==, room_bytes);
}

static void damage_under_a_job(void (*damage)(pid_t job)) {
    folder_grant(SHARE_PERCENT, 1);
    stage = shared_with_children(sizeof *stage);
    pid_t child = child_start(job);
    WAIT_FOR(*stage == RUNNING);
    damage(child);
    *stage = DAMAGED;
    child_await_success(child);
}

static void write_page(const void *bytes, size_t size_bytes, off_t offset) {
    int file = open(folder_path("shared/page"), O_WRONLY);
    COMPARE(pwrite(file, bytes, size_bytes, offset), ==, size_bytes);
    OK(close(file));
}

static void scribble_from(size_t offset) {
    static uint8_t noise[sizeof(struct page)];
    for (int round = 0; round < 10; round++, nap(3 * MS)) {
        for (size_t i = 0; i < sizeof noise; i++)
            noise[i] = random_below(256);
        write_page(noise, sizeof noise - offset, offset);
    }
}

static void scribble_on_all(pid_t job) {
    (void)job;
    scribble_from(0);
}

static void scribble_behind_the_header(pid_t job) {
    (void)job;
    scribble_from(offsetof(struct page, slots_used));
}

static void change_the_version(pid_t job) {
    (void)job;
    write_page(&(uint32_t){PAGE_VERSION + 1}, sizeof(uint32_t), offsetof(struct page, version));
}

static void delete_the_files(pid_t job) {
    (void)job;
    OK(unlink(folder_path("shared/page")));
    OK(unlink(folder_path("shared/locks")));
}

static bool is_asleep(const char *syscall_file) {
    long number = -1;
    FILE *file = fopen(syscall_file, "r");
    CHECK(file);
    bool is_in_a_call = fscanf(file, "%ld", &number) == 1;
    fclose(file);
    return is_in_a_call && (number == SYS_ppoll || number == SYS_nanosleep ||
                            number == SYS_clock_nanosleep || number == SYS_restart_syscall);
}

static bool stop_if_asleep(pid_t job) {
    char pattern[64];
    glob_t threads;
    snprintf(pattern, sizeof pattern, "/proc/%d/task/*/syscall", job);
    OK(kill(job, SIGSTOP));
    COMPARE(waitpid(job, NULL, WUNTRACED), ==, job);
    OK(glob(pattern, 0, NULL, &threads));
    bool all_sleep = true;
    for (size_t i = 0; i < threads.gl_pathc; i++)
        all_sleep = all_sleep && is_asleep(threads.gl_pathv[i]);
    globfree(&threads);
    if (!all_sleep)
        OK(kill(job, SIGCONT));
    return all_sleep;
}

/* The library checks the file's size before each use of the page. Cutting the file between the
 * check and the use raises SIGBUS, which only a signal handler could survive, so the cut is made
 * while the job sleeps. */
static void truncate_the_page(pid_t job) {
    WAIT_FOR(stop_if_asleep(job));
    OK(truncate(folder_path("shared/page"), 0));
    OK(kill(job, SIGCONT));
}

TEST(random_bytes_everywhere) {
    damage_under_a_job(scribble_on_all);
}

TEST(random_bytes_behind_a_sound_header) {
    damage_under_a_job(scribble_behind_the_header);
}

TEST(another_version) {
    damage_under_a_job(change_the_version);
    uint32_t header[2];
    COMPARE(read(open(folder_path("shared/page"), O_RDONLY), header, 8), ==, sizeof header);
    COMPARE(header[1], ==, PAGE_VERSION + 1); /* it is for that version's processes to use */
}

TEST(truncated) {
    damage_under_a_job(truncate_the_page);
    COMPARE(page_counts(0).launches, >, 0);
}

TEST(deleted) {
    damage_under_a_job(delete_the_files);
}

TEST(missing_from_the_start) {
    folder_grant(SHARE_PERCENT, 1);
    delete_the_files(0);
    open_context(0);
    CUdeviceptr address;
    REFUSED(cuMemAlloc_v2(&address, CAP_BYTES + 1));
    check_share_holds(0);
}
