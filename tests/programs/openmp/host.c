// Known numbers of every host construct. Without an argument it runs them all once.
#include <omp.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

int roctxProfilerPause(unsigned long thread) __attribute__((weak));
int roctxProfilerResume(unsigned long thread) __attribute__((weak));

static int total;

static void count(void) { __atomic_fetch_add(&total, 1, __ATOMIC_RELAXED); }

static void team_of(int size) {
#pragma omp parallel num_threads(size)
  count();
}

static void loops(void) {
#pragma omp parallel num_threads(3)
  {
#pragma omp for schedule(dynamic, 2)
    for (int i = 0; i < 12; ++i) count();
#pragma omp barrier
#pragma omp master
    count();
  }
}

static void tasks(void) {
  static int ready, value;
#pragma omp parallel num_threads(3)
#pragma omp single
  {
    for (int i = 0; i < 10; ++i) {
#pragma omp task
      count();
    }
#pragma omp taskwait
#pragma omp taskgroup
    {
      // The runtime reports a dependence only on a task that has not finished.
#pragma omp task depend(out : value)
      while (!__atomic_load_n(&ready, __ATOMIC_ACQUIRE)) usleep(100);
#pragma omp task depend(in : value)
      value = 1;
      __atomic_store_n(&ready, 1, __ATOMIC_RELEASE);
    }
  }
  total += value;
}

static void locks(void) {
  omp_lock_t lock;
  omp_nest_lock_t nested;
  omp_init_lock(&lock);
  omp_init_nest_lock(&nested);
#pragma omp parallel num_threads(3)
  {
    for (int i = 0; i < 5; ++i) {
      omp_set_lock(&lock);
      omp_unset_lock(&lock);
    }
#pragma omp critical
    count();
  }
  omp_set_nest_lock(&nested);
  omp_set_nest_lock(&nested);
  omp_unset_nest_lock(&nested);
  omp_unset_nest_lock(&nested);
  omp_set_lock(&lock);
  total += omp_test_lock(&lock);
  omp_unset_lock(&lock);
  omp_destroy_lock(&lock);
  omp_destroy_nest_lock(&nested);
#pragma omp flush
#pragma omp error at(execution) severity(warning) message("careful")
}

static void nested_teams(void) {
  omp_set_max_active_levels(2);
#pragma omp parallel for num_threads(2)
  for (int i = 0; i < 2; ++i) {
    team_of(2);
    team_of(1);
  }
}

static void untied_tasks(void) {
#pragma omp parallel num_threads(3)
#pragma omp single
  for (int i = 0; i < 200; ++i) {
#pragma omp task untied
#pragma omp taskgroup
    {
#pragma omp task
      count();
#pragma omp taskyield
    }
  }
}

static void cancelled_loop(void) {
#pragma omp parallel num_threads(2)
  {
#pragma omp for schedule(dynamic) reduction(+ : total)
    for (int i = 0; i < 100; ++i) {
#pragma omp cancel for
    }
    count();
  }
}

static void killed(void) {
#pragma omp parallel num_threads(3)
  {
#pragma omp barrier
#pragma omp master
    raise(SIGKILL);
    pause();
  }
}

static void forked(void) {
  team_of(2);
  if (fork() == 0) {
    team_of(3);
    team_of(3);
    return;
  }
  int status;
  wait(&status);
  total += status;
  team_of(2);
}

static void paused(void) {
  team_of(2);
#pragma omp parallel num_threads(1)
  roctxProfilerPause(0);
  team_of(3);
#pragma omp parallel num_threads(1)
  roctxProfilerResume(0);
  team_of(4);
}

static void idle_workers(void) {
  for (int round = 0; round < 2; ++round) {
    team_of(3 - round);
    usleep(1000);
  }
}

int main(int argc, char** argv) {
  const char* mode = argc > 1 ? argv[1] : "";
  if (!strcmp(mode, "nested")) nested_teams();
  if (!strcmp(mode, "untied")) untied_tasks();
  if (!strcmp(mode, "cancelled")) cancelled_loop();
  if (!strcmp(mode, "killed")) killed();
  if (!strcmp(mode, "forked")) forked();
  if (!strcmp(mode, "paused")) paused();
  if (!strcmp(mode, "idle")) idle_workers();
  if (!*mode) {
    loops();
    tasks();
    locks();
  }
  printf("%d\n", total);
}
