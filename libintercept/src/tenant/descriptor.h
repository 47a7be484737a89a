/* A file descriptor of ours in somebody else's process. The program may close it and open a file
 * of its own under the same number, so it is checked before each use. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

struct descriptor {
    bool open;
    int number;
    dev_t device;
    ino_t inode;
    off_t size_bytes; /* as of the last check */
};

/* Takes over `number`, which may be -1 from a failed call. */
bool descriptor_adopt(struct descriptor *descriptor, int number);
bool descriptor_open(struct descriptor *descriptor, const char *folder, const char *name,
                     int flags);
bool descriptor_check(struct descriptor *descriptor);
void descriptor_close(struct descriptor *descriptor);
