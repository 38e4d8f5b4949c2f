// Our flushing thread, which exists only beside a GPU runtime. It fetches finished records from
// the vendor's library, and takes the back ends through each change of time or attachment.
#pragma once

#include <cstddef>
#include <functional>

namespace wavetap {

// `set_tracing` is called between `begin` and `end` only, and may repeat a value. No two of the
// others run at a time.
struct BackEnd {
  bool (*begin)();  // On failure, has told the user why.
  void (*set_tracing)(bool on);
  void (*flush)();
  void (*end)(bool at_exit);
  void (*discard)();  // If set, fetches what an earlier attachment left, while nothing is stored.
};

// Unfinished work is stored again before it leaves a ring. Only this much of the oldest, or a deep
// queue behind a hung kernel would turn the ring by itself.
constexpr size_t kMostRenewed = 64;

// For a detach, which gives work that is already on the GPU two seconds. False if that was too few.
bool wait_for_last_work(bool (*flush_and_see_if_done)());

namespace back_ends {

// Begins at once, if the process is being recorded.
void add(const BackEnd& back_end);
// Gives a slow source a flushing thread of its own, until `flush` returns false. False if there can
// be no thread.
bool add_flusher(std::function<bool()> flush);

// At exit. Does nothing the second time, nor in a forked child, which must not touch the GPU.
void finish(const BackEnd& back_end);

// Before an end that runs no exit handlers: waits a short while for our thread to fetch the work
// that has finished, and returns whether it did. Safe in a signal handler.
bool await_flush();

}  // namespace back_ends
}  // namespace wavetap
