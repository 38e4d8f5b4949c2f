// Preloaded to make a disk of DISK_BYTES, with DISK_FREE free less the files in DISK_DIRECTORY.
#define _GNU_SOURCE
#include <ftw.h>
#include <stdlib.h>
#include <sys/statvfs.h>

static __thread long long used;

static int add(const char* path, const struct stat* file, int type, struct FTW* place) {
  if (type == FTW_F) used += file->st_blocks * 512;
  return 0;
}

static int describe(struct statvfs* disk) {
  used = 0;
  nftw(getenv("DISK_DIRECTORY"), add, 8, FTW_PHYS);
  long long left = atoll(getenv("DISK_FREE")) - used;
  *disk = (struct statvfs){.f_bsize = 4096, .f_frsize = 4096};
  disk->f_blocks = atoll(getenv("DISK_BYTES")) / 4096;
  disk->f_bfree = disk->f_bavail = left > 0 ? left / 4096 : 0;
  return 0;
}

int fstatvfs(int file, struct statvfs* disk) { return describe(disk); }
int statvfs64(const char* path, struct statvfs64* disk) { return describe((struct statvfs*)disk); }
