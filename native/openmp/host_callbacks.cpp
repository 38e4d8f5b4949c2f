// Threads, teams, tasks and their synchronisation.
#include "openmp/callbacks.h"
#include "openmp/recording.h"
#include "openmp/region_end.h"

namespace wavetap::openmp {
namespace {

using ompt::Code;
using ompt::Data;

constexpr Construct kParallel{kTeams, "omp_parallel"};
constexpr Construct kImplicitTask{kTeams, "omp_implicit_task"};
constexpr Construct kWorksharing{kTeams, "omp_work"};
constexpr Construct kTaskloop{kTeams, "omp_work"};
constexpr Construct kMasked{kTeams, "omp_masked"};
constexpr Construct kReduction{kTeams, "omp_reduction"};
constexpr Construct kSyncRegion{kSync, "omp_sync_region"};
constexpr Construct kSyncWait{kSync, "omp_sync_region_wait"};

// Some handlers serve a second category, and must know which of the two is on.
std::atomic<bool> records_parallel, records_tasks, records_sync;

// An explicit task's word holds this bit and its number, the id of its omp_task_create event.
constexpr uint64_t kUntied = uint64_t{1} << 63;
int64_t task_number(const Data* task) { return task ? task->value & ~kUntied : 0; }

// The runtime reports no end for GCC's `single`, nor for a cancelled loop. Worksharing constructs
// cannot nest or hold a barrier, so each implicit task gets one place on their stack, and the
// next construct, a barrier or the end of the task closes what is there.
void close_worksharing(bool keep_place) {
  if (Writer log; log) {
    log->close_range(log->pushed_ranges.pop(&kWorksharing.stack).event);
    if (keep_place) log->pushed_ranges.push(&kWorksharing.stack, 0);
  }
}

// Nor does it end the masked region of its own helper threads. This parts one implicit task's
// masked regions from the next one's on their stack.
constexpr EventId kTaskBoundary = markers::kUnrecordedRange;

void close_masked_regions() {
  Writer log;
  if (!log) return;
  for (RangeStack::Entry range = log->pushed_ranges.pop(&kMasked.stack);
       range.level >= 0 && range.event != kTaskBoundary;
       range = log->pushed_ranges.pop(&kMasked.stack)) {
    log->close_range(range.event);
  }
}

void report_implicit_task(int endpoint, unsigned team_size, unsigned index, int flags) {
  if (endpoint == ompt::kEnd) {
    close_worksharing(false);
    close_masked_regions();
  }
  RegionEnd::report(kImplicitTask, endpoint, [=](Arguments add) {
    add.text("kind", flags & ompt::kTaskInitial ? "initial" : "implicit");
    add.integer("team_size", team_size);
    add.integer("index", index);
  });
  if (endpoint != ompt::kBegin) return;
  if (Writer log; log) {
    log->pushed_ranges.push(&kWorksharing.stack, 0);
    log->pushed_ranges.push(&kMasked.stack, kTaskBoundary);
  }
}

void on_parallel_begin(Data*, ompt::Frame, Data* region, unsigned size, int flags, Code code) {
  RegionEnd::expect(region);
  if (!records_parallel) return;
  kParallel.report(ompt::kBegin, [=](Arguments add) {
    add.text("kind", flags & ompt::kParallelLeague ? "league" : "team");
    add.integer("requested_size", size);
    add.address("code", code);
  });
}

void on_parallel_end(Data* region, Data*, int, Code) {
  RegionEnd::note(region);
  if (records_parallel) kParallel.report(ompt::kEnd, no_arguments);
}

void on_implicit_task(int endpoint, Data* region, Data*, unsigned team_size, unsigned index,
                      int flags) {
  bool is_worker = index != 0 && !(flags & ompt::kTaskInitial);
  if (endpoint == ompt::kBegin) is_worker ? RegionEnd::join(region) : RegionEnd::leave_if_over();
  if (records_parallel) report_implicit_task(endpoint, team_size, index, flags);
  if (endpoint == ompt::kEnd) RegionEnd::leave_if_over();
}

void on_work(int kind, int endpoint, Data*, Data*, uint64_t count, Code) {
  auto describe = [=](Arguments add) {
    add.name("kind", ompt::kWorkKinds, kind);
    add.integer("count", count);
  };
  if (kind == ompt::kWorkTaskloop) return kTaskloop.report(endpoint, describe);
  if (endpoint & ompt::kBegin) {
    close_worksharing(false);
    kWorksharing.report(ompt::kBegin, describe);
  }
  if (endpoint & ompt::kEnd) close_worksharing(true);
}

void on_sync_region(int kind, int endpoint, Data*, Data* task, Code) {
  bool is_barrier = kind != ompt::kSyncTaskwait && kind != ompt::kSyncTaskgroup;
  if (records_parallel && is_barrier && endpoint & ompt::kBegin) close_worksharing(true);
  if (!records_sync) return;
  auto describe = [=](Arguments add) { add.name("kind", ompt::kSyncKinds, kind); };
  // An untied task may leave its taskgroup on another thread.
  if (kind == ompt::kSyncTaskgroup && task && task->value & kUntied) {
    if (endpoint & ompt::kBegin) mark(kSync, kSyncRegion.name, describe);
  } else {
    RegionEnd::report(kSyncRegion, endpoint, describe);
  }
}

void on_task_create(Data*, ompt::Frame, Data* task, int flags, int, Code code) {
  task->value = flags & ompt::kTaskUntied ? kUntied : 0;
  if (!records_tasks) return;
  mark(kTasks, "omp_task_create", [=](Arguments add) {
    task->value |= add.event;
    add.integer("task", task_number(task));
    add.address("code", code);
  });
}

void mark_mutex(const char* name, int kind, uint64_t mutex) {
  mark(kMutexes, name, [=](Arguments add) {
    add.name("kind", ompt::kMutexKinds, kind);
    add.address("mutex", mutex);
  });
}

void subscribe_regions(Subscriptions& to) {
  to.add(ompt::parallel_begin, on_parallel_begin);
  to.add(ompt::parallel_end, on_parallel_end);
  to.add(ompt::implicit_task, on_implicit_task);
}

}  // namespace

void subscribe_thread(Subscriptions& to) {
  to.add(ompt::thread_begin, [](int kind, Data*) {
    mark(kThreads, "omp_thread_begin",
         [=](Arguments add) { add.name("kind", ompt::kThreadKinds, kind); });
  });
  to.add(ompt::thread_end, [](Data*) { mark(kThreads, "omp_thread_end", no_arguments); });
}

void subscribe_parallel(Subscriptions& to) {
  records_parallel = true;
  subscribe_regions(to);
  to.add(ompt::work, on_work);
  to.add(ompt::sync_region, on_sync_region);
  to.add(ompt::dispatch, [](Data*, Data*, int kind, Data) {
    mark(kTeams, "omp_dispatch",
         [=](Arguments add) { add.name("kind", ompt::kDispatchKinds, kind); });
  });
  to.add(ompt::reduction,
         [](int, int endpoint, Data*, Data*, Code) { kReduction.report(endpoint, no_arguments); });
  to.add(ompt::masked,
         [](int endpoint, Data*, Data*, Code) { kMasked.report(endpoint, no_arguments); });
}

void subscribe_task(Subscriptions& to) {
  records_tasks = true;
  to.add(ompt::task_create, on_task_create);
  to.add(ompt::task_schedule, [](Data* prior, int status, Data* next) {
    mark(kTasks, "omp_task_schedule", [=](Arguments add) {
      add.name("status", ompt::kTaskStatuses, status);
      add.integer("prior_task", task_number(prior));
      add.integer("next_task", task_number(next));
    });
  });
  to.add(ompt::dependences, [](Data* task, const ompt::Dependence*, int count) {
    mark(kTasks, "omp_dependences", [=](Arguments add) {
      add.integer("task", task_number(task));
      add.integer("count", count);
    });
  });
  to.add(ompt::task_dependence, [](Data* source, Data* sink) {
    mark(kTasks, "omp_task_dependence", [=](Arguments add) {
      add.integer("source_task", task_number(source));
      add.integer("sink_task", task_number(sink));
    });
  });
}

void subscribe_sync(Subscriptions& to) {
  records_sync = true;
  subscribe_regions(to);
  to.add(ompt::sync_region, on_sync_region);
  to.add(ompt::task_create, on_task_create);
  to.add(ompt::sync_region_wait, [](int kind, int endpoint, Data*, Data*, Code) {
    RegionEnd::report(kSyncWait, endpoint,
                      [=](Arguments add) { add.name("kind", ompt::kSyncKinds, kind); });
  });
  to.add(ompt::flush, [](Data*, Code) { mark(kSync, "omp_flush", no_arguments); });
  to.add(ompt::cancel, [](Data*, int flags, Code) {
    mark(kSync, "omp_cancel", [=](Arguments add) { add.integer("flags", flags); });
  });
}

// All marks: a failed omp_test_lock has no end, and locks are released in any order.
void subscribe_mutex(Subscriptions& to) {
  to.add(ompt::lock_init, [](int kind, unsigned, unsigned, uint64_t mutex, Code) {
    mark_mutex("omp_lock_init", kind, mutex);
  });
  to.add(ompt::lock_destroy,
         [](int kind, uint64_t mutex, Code) { mark_mutex("omp_lock_destroy", kind, mutex); });
  to.add(ompt::mutex_acquire, [](int kind, unsigned, unsigned, uint64_t mutex, Code) {
    mark_mutex("omp_mutex_acquire", kind, mutex);
  });
  to.add(ompt::mutex_acquired,
         [](int kind, uint64_t mutex, Code) { mark_mutex("omp_mutex_acquired", kind, mutex); });
  to.add(ompt::mutex_released,
         [](int kind, uint64_t mutex, Code) { mark_mutex("omp_mutex_released", kind, mutex); });
  to.add(ompt::nest_lock, [](int endpoint, uint64_t mutex, Code) {
    mark(kMutexes, "omp_nest_lock", [=](Arguments add) {
      add.text("kind", endpoint == ompt::kBegin ? "set" : "unset");
      add.address("mutex", mutex);
    });
  });
}

void subscribe_error(Subscriptions& to) {
  to.add(ompt::error, [](int severity, const char* message, size_t length, Code) {
    mark(kErrors, "omp_error", [=](Arguments add) {
      add.name("kind", ompt::kSeverities, severity);
      if (message) add.text("message", {message, length});
    });
  });
}

}  // namespace wavetap::openmp
