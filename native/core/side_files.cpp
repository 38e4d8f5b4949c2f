#include "core/side_files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <string>

#include "core/capture_file.h"
#include "core/system.h"
#include "core/thread_log.h"

namespace wavetap::side_files {
namespace {

// Empty when nothing is being recorded.
std::string path_with(std::string_view suffix) {
  if (Writer writer; writer) writer->ensure_file();
  std::string stem = capture_file::stem();
  if (capture_file::has_stopped()) capture_file::count_loss(format::Loss::kUnsavedData);
  return stem.empty() ? stem : stem.append(".").append(suffix);
}

bool write_all(int file, std::string_view bytes) {
  if (!capture_file::has_room(file, bytes.size())) return false;
  while (!bytes.empty()) {
    ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0 && errno == EINTR) continue;
    if (written <= 0) return false;
    bytes.remove_prefix(written);
  }
  return true;
}

bool counted(bool is_written) {
  if (!is_written) capture_file::count_loss(format::Loss::kUnsavedData);
  return is_written;
}

}  // namespace

bool append(std::string_view suffix, std::initializer_list<std::string_view> parts) {
  std::string path = path_with(suffix);
  if (path.empty()) return false;
  Uninterrupted uninterrupted;
  int file = open(path.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666);
  if (file < 0) return counted(false);
  // Not a mutex, which a forked child could inherit locked.
  flock(file, LOCK_EX);
  off_t start = lseek(file, 0, SEEK_END);
  bool is_written = true;
  for (std::string_view part : parts) is_written = is_written && write_all(file, part);
  while (!is_written && ftruncate(file, start) != 0 && errno == EINTR) {
  }
  flock(file, LOCK_UN);  // Closing is not enough while a forked child has the descriptor too.
  close(file);
  return counted(is_written);
}

bool save_code_object(uint64_t id, std::string_view bytes) {
  std::string path = path_with(std::to_string(id) + ".code");
  if (path.empty()) return false;
  Uninterrupted uninterrupted;
  if (access(path.c_str(), F_OK) == 0) return true;
  std::string hidden = path + "." + std::to_string(thread_id());
  hidden.insert(hidden.rfind('/') + 1, ".");
  int file = open(hidden.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  bool is_written = file >= 0 && write_all(file, bytes);
  if (file >= 0) close(file);
  is_written = is_written && rename(hidden.c_str(), path.c_str()) == 0;
  if (!is_written) unlink(hidden.c_str());
  return counted(is_written);
}

}  // namespace wavetap::side_files
